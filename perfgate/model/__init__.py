"""Results, baselines and configuration: typed records and their files."""
