"""What a cell's text means: missing, a number, or a name."""

import re
from collections.abc import Iterable
from typing import Literal

Mark = Literal[".", ","]

_PLACEHOLDERS = (
    *("", "na", "n/a", "#n/a", "<na>", "nan", "null", "missing", "unknown", "not reported", "not available"),
    *("-", "--", "'--", ".", "?"),
    *("[not available]", "[not applicable]", "[not evaluated]", "[unknown]", "[discrepancy]", "[completed]"),
)
MISSING = frozenset(_PLACEHOLDERS)
NO_NUMBER = MISSING | {"none"}  # elsewhere "none" is a level, as of a mutation

_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|inf)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def level(text: str) -> str:
    """The form in which values are compared: letter case and stray spaces do not count."""
    return " ".join(text.split()).casefold()


def bare(name: str) -> str:
    """The form in which column names are compared. R turns punctuation into dots, so that goes too."""
    return (name if name.isalnum() else re.sub(r"[\W_]+", "", name)).casefold() or name


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_word(cell: str) -> bool:
    return not is_number(cell) and level(cell) not in MISSING


def decimal_mark(cells: Iterable[str], *, semicolons: bool) -> Mark | None:
    """The decimal mark of the numbers among `cells`. None if it may as well separate thousands."""
    marked = [cell for cell in cells if ("," in cell or "." in cell) and is_number(cell)]
    commas = [cell for cell in marked if "," in cell]
    if commas and 2 * len(commas) >= len(marked):
        return "," if semicolons or not all(map(_MAYBE_THOUSANDS.fullmatch, commas)) else None
    return None if semicolons and marked and all(map(_MAYBE_THOUSANDS.fullmatch, marked)) else "."


AMBIGUOUS_MARK = (
    "whose mark may be a decimal mark or separate thousands. Save the numbers without thousands separators, "
    'or set cohort.decimal to "," or "."'
)
