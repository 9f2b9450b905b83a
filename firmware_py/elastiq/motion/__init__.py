"""Paths, speed profiles, look-ahead and body pose. No clock and no I/O."""
