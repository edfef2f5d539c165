"""What every model must do. A model is covered as soon as it is registered."""

from dataclasses import replace

import numpy as np
import pytest
from inline import Inline
from numpy.testing import assert_allclose, assert_array_equal
from sksurv.metrics import concordance_index_censored
from studies import folds_table, own_model, plan_for, scrambled, simulate

from raysurv.fitting.fit import Fit
from raysurv.models.registry import MODELS, find
from raysurv.search.spaces import parameter_types

TABLES = simulate(200)
FOLDS = folds_table(TABLES["clinical"].index, 3)
SMALLER = {"pathway_min": 5, "clusters": 16, "embedding": 4, "trees": 20}

pytestmark = pytest.mark.parametrize("name", [*MODELS, "own_model:Gated"], scope="module")


def entry(name):
    """The model's default space, on a cohort of 40 genes."""
    own_model()
    return {"model": name, "space": {k: v for k, v in SMALLER.items() if k in parameter_types(find(name))}}


def run_on(folder, name, tables=TABLES, epochs=60, **options):
    search = {"trials": 3, "pretrain_trials": 1, "max_epochs": epochs, "scheduler": "none"}
    splits = {"file": "folds.csv", "inner": 2}
    plan = plan_for(folder, tables | {"folds": FOLDS}, models=[entry(name)], splits=splits, search=search)
    return Inline(replace(plan, arms=plan.arms[:1]), folder, **options)


def trained(run):
    """The choice in split 0, and its model as loaded from the run folder."""
    (((arm, _), selection),) = run.search([0]).items()
    return selection, run.refit(arm, 0, selection)


@pytest.fixture(scope="module")
def fitted(name, tmp_path_factory):
    run = run_on(tmp_path_factory.mktemp("fitted"), name)
    return run.plan.cohort.take(run.plan.splits.test[0]), trained(run)[1], run


def test_it_learns_the_planted_signal_and_higher_risk_is_an_earlier_event(name, fitted):
    test, model, _ = fitted
    floor = 0.55 if name == "clinical_cox" else 0.7  # age alone is a weak risk
    assert concordance_index_censored(test.event, test.time, model.risk(test))[0] > floor


def test_a_patients_risk_does_not_depend_on_who_else_is_predicted(name, fitted):
    test, model, _ = fitted
    among_all = model.risk(test)
    for rows in ([0], [7], [30, 2, 2, 11]):  # the first lacks a layer
        assert_allclose(model.risk(test.take(np.array(rows))), among_all[rows], atol=2e-5)


def test_the_loaded_model_gives_the_risks_that_it_gave_before_it_was_saved(name, fitted):
    _, model, run = fitted
    assert_array_equal(
        model.risk(run.plan.cohort.take(run.plan.splits.training[0].whole.train)), model.training["risk"]
    )


def test_scrambled_test_rows_change_no_fitted_state(name, tmp_path):
    other, found = scrambled(TABLES, FOLDS.loc[0].query("role == 'test'").sample_id), []
    for folder, tables in ((tmp_path / "true", TABLES), (tmp_path / "scrambled", other)):
        selection, _ = trained(run_on(folder, name, tables, epochs=4))
        saved = [path.read_bytes() for path in sorted(folder.glob("models/*/split-0.*"))]
        found.append((selection.config, selection.epochs, selection.score, saved))
    assert found[0] == found[1]


def test_a_stack_equals_its_members_alone(name, tmp_path, device):
    """Three configurations on two training sets, which differ in rows and features."""
    together, alone = (
        run_on(tmp_path / side, name, epochs=4, device=d) for side, d in (("a", device), ("b", "cpu"))
    )
    arm, trainings = together.plan.arms[0], together.plan.splits.training[:2]
    configs = [
        arm.typical | {key: values.at(share) for key, values in arm.space.items()}
        for share in (0.1, 0.4, 0.5)
    ]
    fits = list(
        dict.fromkeys(Fit(training.whole, arm.recipe(config)) for training in trainings for config in configs)
    )
    packs = type(together.packer)(together.plan.cohort, capacity=1e12).packs(fits)
    assert len(packs) < len(fits)
    for pack in packs:
        together.runner.run(pack)
    for fit in fits:
        stacked, single = (run.runner.outcome(fit).weights for run in (together, alone))
        rows = alone.runner._member(fit).train
        assert_allclose(fit.stage.risk(stacked, rows, device), fit.stage.risk(single, rows, "cpu"), atol=2e-3)
