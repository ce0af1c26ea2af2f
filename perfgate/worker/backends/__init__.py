"""The array libraries and devices that a call may use."""
