"""Taking over the timing helpers that scripts and tests already call, so that each call is a case."""
