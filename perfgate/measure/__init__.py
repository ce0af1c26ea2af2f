"""Trees, worker pairs, rounds and machine facts."""
