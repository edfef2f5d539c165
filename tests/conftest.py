import pytest
import torch
from hypothesis import settings
from object_store import s3_bucket

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)

_NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=_NO_GPU)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The URI of a bucket that all tests share, so each keeps to a folder of its own."""
    with s3_bucket(tmp_path_factory.mktemp("s3")) as bucket:
        yield bucket
