"""Machine code on the CPU: the functions of a library, whether they have changed, and what a case runs of them."""
