import pytest
import torch

from raysurv.nn.kernels import quick_products


@pytest.mark.parametrize(
    "shape", [(1, 1024, 128, 32), (64, 48, 48, 32), (3, 512, 1024, 200), (64, 1, 48, 32)]
)
def test_quick_products_keep_float32_precision(shape):
    members, outputs, inputs, rows = shape
    generator = torch.Generator().manual_seed(0)
    a = torch.randn(members, outputs, inputs, generator=generator)
    b = torch.randn(members, inputs, rows, generator=generator)
    with quick_products(1e9):
        product = torch.bmm(a, b)
    torch.testing.assert_close(product.double(), a.double() @ b.double(), rtol=0, atol=5e-4)
