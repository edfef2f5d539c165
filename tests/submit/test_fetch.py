import json

import pytest

from raysurv.errors import UserError
from raysurv.storage.folder import Folder
from raysurv.store.run_folder import FORMAT_VERSION
from raysurv.submit.fetch import fetch_run

RECORD = json.dumps({"format_version": FORMAT_VERSION, "input_hashes": {}, "finished": False}).encode()
FILES = {
    "run.json": RECORD,
    "study.yaml": b"seed: 0",
    "models/a@x=1,y=2/split-0.json": b"{}",
    "tables/a.gz": b"a",
}


def contents(folder):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()
    }


@pytest.fixture(params=["s3", "disk"])
def run(request, tmp_path):
    location = f"{request.getfixturevalue('s3')}/fetch" if request.param == "s3" else str(tmp_path / "run")
    for name, content in (FILES | {"cache/packs/a": b"a", ".leases/a": b""}).items():
        Folder.at(location).write(name, content)
    return location


def test_fetch_copies_all_but_the_cache_and_the_lock(run, tmp_path):
    fetch_run(run, tmp_path / "new" / "folder")
    assert contents(tmp_path / "new" / "folder") == FILES


@pytest.mark.parametrize("name", ["run.json", ".hidden"])
def test_fetch_never_mixes_with_other_files(run, tmp_path, name):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / name).write_bytes(b"mine")
    with pytest.raises(UserError, match=f"holds other files \\({name}\\)"):
        fetch_run(run, tmp_path / "mine")
    with pytest.raises(UserError, match="Not a directory"):
        fetch_run(run, tmp_path / "mine" / name)
    assert contents(tmp_path / "mine") == {name: b"mine"}


def test_broken_fetch_leaves_nothing_and_can_be_repeated(run, tmp_path, monkeypatch):
    read = Folder.read

    def broken(folder, name):
        if name.startswith("tables"):
            raise OSError("connection lost")
        return read(folder, name)

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "read", broken)
        with pytest.raises(UserError, match="connection lost"):
            fetch_run(run, tmp_path / "here")
    assert not list((tmp_path / "here").iterdir())
    fetch_run(run, tmp_path / "here")
    assert contents(tmp_path / "here") == FILES


def test_run_on_the_clusters_own_disk_is_named_with_a_remedy(tmp_path):
    with pytest.raises(UserError, match=r"is not on this machine.*rsync"):
        fetch_run(str(tmp_path / "scratch" / "run"), tmp_path / "here")
