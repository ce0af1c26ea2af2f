"""What every command that measures does with its sides: collect, plan, measure and judge."""
