import pytest
from typer.testing import CliRunner

from raysurv import cluster
from raysurv.cli import app


@pytest.fixture(scope="module")
def raysurv():
    """The command line in this process, on one Ray that raysurv starts for the module, on loopback."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        with cluster.connected(None):
            yield lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).output
