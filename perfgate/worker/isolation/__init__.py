"""Making a worker run one side's code, in memory of its own, and proving that it did."""
