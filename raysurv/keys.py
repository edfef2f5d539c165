"""Stable names and seeds for pieces of work, derived from what the work depends on."""

from hashlib import sha256


def digest(*parts: object) -> str:
    """A name for `parts`, which are numbers, text, or tuples and frozen dataclasses of them."""
    return sha256(repr(parts).encode()).hexdigest()[:20]


def seed_for(*parts: object) -> int:
    """A 32-bit seed for `parts`."""
    return int(digest(*parts)[:8], 16)
