"""The host's Python client. No Numba."""
