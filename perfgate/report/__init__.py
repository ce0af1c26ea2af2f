"""Reports, made from result records alone."""
