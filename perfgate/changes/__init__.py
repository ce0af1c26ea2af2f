"""Which code differs between two trees, and which tests that concerns."""
