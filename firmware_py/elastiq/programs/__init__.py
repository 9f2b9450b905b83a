"""G-code files: their lines, their repeats and calls, and those that the robot runs with no host."""
