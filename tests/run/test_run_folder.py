import pytest
from studies import write_study

from raysurv.errors import UserError
from raysurv.plan import make_plan
from raysurv.store.run_folder import claim
from raysurv.study.load import load_study


def enter(study, out, *overrides, overwrite=False):
    loaded = load_study(study, overrides)
    return claim(out, loaded, make_plan(loaded).input_hashes(), overwrite=overwrite)


@pytest.fixture
def begun(tmp_path):
    """A study, its run folder, and a result in it."""
    study, out = write_study(tmp_path / "data"), tmp_path / "run"
    with enter(study, out) as run:
        run.folder.write("cache/packs/done.json", b"{}")
    return study, out, out / "cache/packs/done.json"


def test_changed_study_is_refused_by_key_and_nothing_is_lost(begun):
    study, out, result = begun
    with pytest.raises(UserError, match=r"models\.0\.space\.epochs was 18 and is now 5.*--overwrite"):
        enter(study, out, "models.0.space.epochs=5").__enter__()
    assert result.exists()


def test_changed_input_is_refused_by_name(begun):
    study, out, _ = begun
    mrna = study.parent / "mrna.csv"
    mrna.write_text(mrna.read_text().replace("1", "2", 30))
    with pytest.raises(UserError, match=r"content of mrna\.csv has changed"):
        enter(study, out).__enter__()


def test_moved_data_and_other_resources_resume(begun):
    study, out, result = begun
    moved = study.parent.rename(study.parent.with_name("moved"))
    with enter(moved / "study.yaml", out, "resources.workers=1"), pytest.raises(UserError, match="in use"):
        enter(out / "study.yaml", out, f"cohort.root={moved}").__enter__()
    assert result.exists()


def test_overwrite_replaces_the_results_and_keeps_the_users_own_files(begun):
    study, out, result = begun
    (out / "notes.txt").write_text("mine")
    with enter(study, out, "seed=1", overwrite=True) as run:
        assert run.record["study"]["seed"] == 1
    assert (result.exists(), (out / "notes.txt").exists()) == (False, True)


def test_folder_that_is_not_a_run_is_left_alone_even_with_overwrite(tmp_path):
    study = write_study(tmp_path)
    before = set(tmp_path.iterdir())
    with pytest.raises(UserError, match="holds other files"):
        enter(study, tmp_path, overwrite=True).__enter__()
    assert set(tmp_path.iterdir()) == before
