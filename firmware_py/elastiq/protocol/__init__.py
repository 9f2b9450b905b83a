"""Bytes in, commands out; replies in, bytes out. No I/O and no Numba."""
