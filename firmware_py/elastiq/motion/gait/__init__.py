"""Walking: the patterns, the cycle that places the feet, its rehearsal in the planner, and its source in the loop."""
