"""A worker's life: its parent, its pytest session, and the requests that it obeys."""
