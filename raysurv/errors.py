"""The one error that a user is expected to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in a study or its files. The message names the place, the value and the remedy."""


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest of `known` to `word`, or lists them."""
    names = {name.lower(): name for name in known}
    if close := get_close_matches(word.lower(), names, n=1):
        return f'Did you mean "{names[close[0]]}"?'
    return f"Choose from: {some(names.values(), 20)}."


def some(values: Iterable[object], limit: int = 3) -> str:
    """The first few values, for a message."""
    listed = [str(value) for value in values]
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")
