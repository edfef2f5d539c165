"""Sample ids: TCGA barcodes, and matching the ids of one file to another's."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raysurv.errors import UserError

NOT_TUMOUR = 9
"""Samples are ranked from 0, a primary tumour, to this: normal tissue, controls and cell lines."""

_BARCODE = re.compile(r"TCGA[-._](\w\w)[-._](\w{4})(?:[-._](\d\d)(\S*))?", re.IGNORECASE)
_RANKS = {"01": 0, "03": 0, "09": 0, "05": 1, "02": 2, "04": 2, "40": 2, "06": 3, "07": 3, "08": 3}


class Barcode(NamedTuple):
    """kind: the two digits of the sample type, or "" in a patient's barcode. rest: vial, portion and so on."""

    patient: str
    kind: str
    rest: str

    @property
    def rank(self) -> int:
        return _RANKS.get(self.kind, NOT_TUMOUR) if self.kind else 0


def barcode(text: str) -> Barcode | None:
    if found := _BARCODE.fullmatch(text):
        site, person, kind, rest = (part.upper() for part in found.groups(""))
        return Barcode(f"TCGA-{site}-{person}", kind, re.sub("[._]", "-", rest))
    return None


def _loose(text: str) -> str:
    """What is left of an id whatever its case, and after R has made it a column name."""
    return re.sub(r"^x(?=\d)", "", re.sub(r"\W", ".", text.casefold()))


def match(wanted: Sequence[str], offered: Sequence[str], *, any_tumour: bool = False) -> np.ndarray:
    """For each wanted id, its place among the offered ids, or -1.

    A barcode is given its patient's sample of the same type. A patient's barcode, or with `any_tumour` any
    tumour's, can also be given that patient's best tumour sample. A tumour is never given a normal.
    """
    exact = {text: place for place, text in reversed(list(enumerate(offered)))}
    by_patient, spare, taken = defaultdict(list), defaultdict(list), set(wanted)
    for text, place in exact.items():
        if code := barcode(text):
            by_patient[code.patient].append((code, place))
        elif text not in taken:
            spare[_loose(text)].append(place)
    seekers = Counter(_loose(text) for text in taken - exact.keys())

    def find(text: str) -> int:
        if own := barcode(text):
            open_to_any = own.rank != NOT_TUMOUR and (any_tumour or not own.kind)
            options = [
                (code.kind != own.kind, code.rank, code != own, code.rest[:1] != own.rest[:1], code, place)
                for code, place in by_patient[own.patient]
                if code.kind == own.kind
                or (code.rank != NOT_TUMOUR and open_to_any)
                or (not code.kind and own.rank != NOT_TUMOUR)
            ]
            return min(options)[-1] if options else -1
        if text in exact:
            return exact[text]
        similar = spare[_loose(text)]
        return similar[0] if len(similar) == seekers[_loose(text)] == 1 else -1

    return np.array([find(text) if text else -1 for text in wanted], dtype=np.int64)


def require_same_zeros(wanted: Sequence[str], offered: Sequence[str], file: str) -> None:
    """Refuses ids that would match but for leading zeros, which a spreadsheet strips from one file only."""

    def as_numbers(ids: set[str]) -> dict[str, str]:
        return {found[1]: text for text in sorted(ids) if (found := re.fullmatch(r"0*(\d+)(?:\.0+)?", text))}

    ours, theirs = as_numbers(set(wanted) - set(offered)), as_numbers(set(offered) - set(wanted))
    for number in sorted(ours.keys() & theirs.keys())[:1]:
        raise UserError(
            f'{file}: it has the id "{theirs[number]}" where the clinical table has "{ours[number]}". Ids are '
            "text, and a spreadsheet may have taken these for numbers. Write them the same way in both."
        )
