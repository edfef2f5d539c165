"""Noise that depends on (seed, site, step, unit, row), and on nothing about the pack.

A draw is a window, at a hashed offset, into a fixed pool of random numbers. It costs nothing, needs
no saved state, and is the same on every device. All members of a pack see the same window.
"""

from functools import lru_cache
from typing import Literal
from zlib import crc32

import numpy as np
import torch
from torch import Tensor

Kind = Literal["uniform", "normal"]

_OFFSETS = 1 << 18
_STRIDE = 1031


@lru_cache(maxsize=8)
def _pool(seed: int, kind: Kind, length: int, device: torch.device) -> Tensor:
    """A longer pool starts with the numbers of a shorter one."""
    rng = np.random.default_rng(seed)
    draw = rng.random if kind == "uniform" else rng.standard_normal
    return torch.from_numpy(draw(length, dtype=np.float32)).to(device)


def window(kind: Kind, seed: int, site: int, step: int, like: Tensor) -> Tensor:
    """(units, rows) of noise for the last two axes of `like`; more units or rows only extend it."""
    units, rows = like.shape[-2:]
    length = 1 << (_OFFSETS + units * _STRIDE + rows).bit_length()
    offset = crc32(f"{site} {step}".encode()) % _OFFSETS
    return _pool(seed, kind, length, like.device).as_strided((units, rows), (_STRIDE, 1), offset)
