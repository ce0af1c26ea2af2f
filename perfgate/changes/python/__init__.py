"""What each test ran of a tree's code, and whether another tree differs in any of that."""
