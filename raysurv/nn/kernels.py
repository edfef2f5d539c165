"""Has torch use its quickest float32 matrix kernels on this processor."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def _onednn_is_exact() -> bool:
    """Whether allowing bfloat16 would only change the library, and not the precision.

    Torch multiplies through MKL, which leaves AVX-512 unused on AMD processors. Allowing bfloat16 sends
    products to oneDNN instead, which is twice as fast there, and which takes up the offer only on
    processors with Intel's AMX or AVX10.2.
    """
    has = torch.cpu.get_capabilities()
    return bool(has.get("avx512_bf16")) and not has.get("amx_tile") and not has.get("avx10_2")


@contextmanager
def quick_products(multiplications: float) -> Iterator[None]:
    """multiplications: those in the largest product to come. A call to oneDNN costs more than a small one."""
    matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = matmul.fp32_precision
    matmul.fp32_precision = "bf16" if multiplications >= 1.5e6 and _onednn_is_exact() else before
    try:
        yield
    finally:
        matmul.fp32_precision = before
