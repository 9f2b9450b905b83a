"""The one hash for keys and seals."""

try:
    from _blake2 import blake2b  # hashlib's own, without the OpenSSL that it loads: 2 ms, and a megabyte
except ImportError:
    from hashlib import blake2b

DIGEST_BYTES = 16


def digest(*parts: bytes | memoryview) -> bytes:
    """Of the parts, end to end."""
    state = blake2b(digest_size=DIGEST_BYTES)
    for part in parts:
        state.update(part)
    return state.digest()
