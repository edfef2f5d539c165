import pytest
from machines import Machines, require_success


@pytest.fixture
def machines(tmp_path):
    with Machines(tmp_path) as own:
        yield own


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The usual study's run on one machine."""
    with Machines(tmp_path_factory.mktemp("undisturbed")) as own:
        own.study()
        require_success(own.run())
        return own.folder / "run"
