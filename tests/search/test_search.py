"""Whole searches and refits, in this process."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from inline import Inline
from numpy.testing import assert_allclose, assert_array_equal
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv
from studies import AUTOSURV, DEEPSURV, EWAS, folds_table, plan_for, scrambled, simulate

from raysurv.features.clusters import WardMeans
from raysurv.models.networks.pathway_vae import PathwayVae

EACH_MODEL = pytest.mark.parametrize("model", [DEEPSURV, AUTOSURV, EWAS], ids=lambda entry: entry["model"])


def held_out_c(run, name, split, selection):
    test = run.plan.cohort.take(run.plan.splits.test[split])
    return concordance_index_censored(test.event, test.time, run.refit(name, split, selection).risk(test))[0]


def untimed(selections):
    return {
        key: replace(s, trials=[replace(t, seconds=0) for t in s.trials]) for key, s in selections.items()
    }


def changed(model, **parts):
    return model | {
        key: model.get(key, {}) | value if isinstance(value, dict) else value for key, value in parts.items()
    }


LONGER = changed(AUTOSURV, pretrain={"latent": 16, "epochs": 400}, space={"epochs": 200}, clinical=False)


@pytest.mark.parametrize(
    "model",
    [
        changed(DEEPSURV, clinical=False),
        changed(EWAS, clinical=False),
        changed(EWAS, space={"pretrained": False}),
        LONGER,
        changed(LONGER, space={"finetune": True}),
        changed(LONGER, pretrain={"integration": "concatenated"}),
        changed(LONGER, pretrain={"integration": "concatenated"}, space={"finetune": True}, clinical=True),
        changed(LONGER, pretrain={"annealing": False, "keep": "best"}, omics=["mrna"]),
        changed(LONGER, space={"preprocess": "paper"}),
    ],
)
def test_model_learns_the_planted_risk(tmp_path, model, device):
    run = Inline(plan_for(tmp_path, simulate(200), models=[model]), tmp_path, device=device)
    assert held_out_c(run, model["model"], 0, run.search([0])[model["model"], 0]) > 0.7


def test_autosurv_without_gene_sets_has_a_dense_layer_and_without_omics_no_encoder(tmp_path):
    models = [LONGER, changed(AUTOSURV, name="bare", omics=[])]
    run = Inline(plan_for(tmp_path, simulate(200), cohort={"gene_sets": None}, models=models), tmp_path)
    found = run.search([0])
    assert run.refit("autosurv", 0, found["autosurv", 0]).encoder[
        "encoders.0.pathways.linear.weight"
    ].shape == (128, 40)
    assert held_out_c(run, "autosurv", 0, found["autosurv", 0]) > 0.7
    assert run.refit("bare", 0, found["bare", 0]).encoder == {}


def test_clinical_cox_equals_scikit_survival_on_standardised_covariates(tmp_path):
    run = Inline(plan_for(tmp_path, models=["clinical_cox"], cohort={"covariates": ["age"]}), tmp_path)
    cohort, rows = run.plan.cohort, run.plan.splits.training[0].whole.train
    age = cohort.covariates.to_numpy(float)
    age = (age - age[rows].mean()) / age[rows].std()
    reference = CoxPHSurvivalAnalysis(alpha=5, ties="efron").fit(
        age[rows], Surv.from_arrays(cohort.event[rows], cohort.time[rows])
    )
    assert_allclose(
        run.refit("clinical_cox", 0, run.search([0])["clinical_cox", 0]).risk(cohort),
        reference.predict(age),
        atol=1e-5,
    )


@pytest.mark.parametrize("sampler", ["sobol", "tpe"])
@EACH_MODEL
def test_scrambling_test_rows_changes_neither_the_choice_nor_the_weights(tmp_path, model, sampler):
    tables = simulate()
    folds = folds_table(tables["clinical"].index)
    test_ids, outcomes = folds.loc[0].query("role == 'test'").sample_id, []
    for name, version in (("true", tables), ("scrambled", scrambled(tables, test_ids))):
        search = {"sampler": sampler, "trials": 6, "pretrain_trials": 3}
        plan = plan_for(
            tmp_path / name,
            version | {"folds": folds},
            models=[model],
            splits={"file": "folds.csv"},
            search=search,
        )
        run = Inline(plan, tmp_path / name)
        found = untimed(run.search([0, 1]))
        run.refit(model["model"], 0, found[model["model"], 0])
        saved = (tmp_path / name / "models" / model["model"] / "split-0.safetensors").read_bytes()
        outcomes.append((found[model["model"], 0], saved, found[model["model"], 1]))
    assert outcomes[0][:2] == outcomes[1][:2]
    assert outcomes[0][2] != outcomes[1][2]  # the scrambled rows are training rows there


def test_shuffled_outcomes_give_chance_on_test_rows_though_validation_flatters(tmp_path):
    test_scores, validation_scores = [], []
    for seed in range(6):
        tables = simulate(150, seed)
        tables["clinical"][["time", "event"]] = (
            tables["clinical"][["time", "event"]].sample(frac=1, random_state=seed).values
        )
        tables["clinical"] = tables["clinical"].astype({"event": int})
        model = changed(DEEPSURV, space={"layers": 1})
        run = Inline(
            plan_for(
                tmp_path / str(seed), tables, models=[model], splits={"outer": 3}, search={"trials": 18}
            ),
            tmp_path / str(seed),
        )
        for split, selection in (
            (s, x) for (arm, s), x in run.search([0, 1, 2]).items() if arm == "deepsurv"
        ):
            test_scores.append(held_out_c(run, "deepsurv", split, selection))
            validation_scores.append(selection.score)
    assert np.mean(test_scores) == pytest.approx(0.5, abs=0.03)
    assert np.mean(validation_scores) > np.mean(test_scores) + 0.02


@pytest.mark.parametrize("packing", [{"capacity": 1}, {"capacity": 1e12, "across_splits": True}])
def test_packing_changes_only_the_rounding(tmp_path, packing):
    plan = plan_for(tmp_path, models=[DEEPSURV, AUTOSURV], search={"trials": 9, "pretrain_trials": 3})
    usual, other = Inline(plan, tmp_path / "usual"), Inline(plan, tmp_path / "other", **packing)
    expected, found = usual.search([0, 1]), other.search([0, 1])
    assert len(usual.packs) != len(other.packs)
    for key, selection in expected.items():
        assert (found[key].config, found[key].epochs) == (selection.config, selection.epochs)
        assert found[key].score == pytest.approx(selection.score, abs=2e-3)


def test_order_of_arrival_changes_nothing_under_halving(tmp_path):
    plan = plan_for(tmp_path, models=[DEEPSURV, AUTOSURV], search={"trials": 9, "pretrain_trials": 3})
    assert untimed(Inline(plan, tmp_path / "a").search()) == untimed(
        Inline(plan, tmp_path / "b").search(workers=5)
    )


@pytest.mark.parametrize(("scheduler", "budgets"), [("none", {18: 9}), ("halving", {2: 6, 6: 2, 18: 1})])
def test_scheduler_sets_the_budgets_and_the_best_finisher_wins(tmp_path, scheduler, budgets):
    run = Inline(plan_for(tmp_path, search={"trials": 9, "scheduler": scheduler}), tmp_path)
    found = run.search([0])["deepsurv", 0]
    assert Counter(trial.budget for trial in found.trials) == budgets
    assert sum(
        fit.stop - fit.start for pack in run.packs for fit in pack if fit.stage.name == "deepsurv"
    ) == 2 * sum(trial.budget for trial in found.trials)
    finishers = [trial for trial in found.trials if trial.status == "complete"]
    assert [trial for trial in found.trials if trial.chosen] == [
        max(finishers, key=lambda t: t.validation_score)
    ]


def test_asha_starts_a_higher_rung_before_the_first_is_done(tmp_path):
    plan = plan_for(tmp_path, cohort={"covariates": []}, search={"trials": 27, "scheduler": "asha"})
    run = Inline(plan, tmp_path, capacity=1)
    found = run.search([0], workers=60)["deepsurv", 0]
    starts = [pack[0].start for pack in run.packs]
    assert starts != sorted(starts)
    assert [trial.status for trial in found.trials if trial.chosen] == ["complete"]


def test_diverged_configuration_is_recorded_and_never_promoted(tmp_path):
    model = changed(DEEPSURV, space={"lr": [1e30, 0.01, 0.02], "layers": 2})
    found = Inline(plan_for(tmp_path, models=[model], search={"sampler": "grid"}), tmp_path).search([0])[
        "deepsurv", 0
    ]
    assert (found.trials[0].status, found.trials[0].budget, found.trials[0].chosen) == ("diverged", 6, False)
    assert found.config["lr"] < 1


def test_diverged_pretraining_gets_no_survival_stage(tmp_path):
    run = Inline(
        plan_for(tmp_path, models=[changed(EWAS, pretrain={"lr": 1e30})], cohort={"covariates": []}), tmp_path
    )
    found = run.search([0])["ewas", 0]
    assert (found.config, [trial.status for trial in found.trials], len(run.packs)) == (None, ["diverged"], 1)


def test_an_encoder_is_trained_once_for_all_heads_and_arms(tmp_path):
    models = [changed(AUTOSURV, compare={"finetune": [False, True]})]
    run = Inline(
        plan_for(tmp_path, models=models, search={"trials": 5, "pretrain_trials": 3, "encoders": 2}), tmp_path
    )
    found = run.search([0], workers=3)["autosurv@finetune=false", 0]
    epochs = sum(
        fit.stop - fit.start for pack in run.packs for fit in pack if isinstance(fit.stage, PathwayVae)
    )
    assert epochs == 2 * (3 * 4 + 2 * 8)  # on two folds, three start and two finish
    assert Counter(trial.stage for trial in found.trials) == {"pretrain": 3, "survival": 10}


def test_arms_share_the_ward_tree_and_the_common_depths_of_pretraining(tmp_path, monkeypatch):
    trees, fit = [], WardMeans.fit
    monkeypatch.setattr(WardMeans, "fit", lambda *arguments: trees.append(1) or fit(*arguments))
    model = EWAS | {"space": {"epochs": 2}, "compare": {"clusters": [16, 32], "embedding": [4, 8]}}
    run = Inline(plan_for(tmp_path, models=[model]), tmp_path)
    run.search([0], workers=4)
    depths = [f.stage.widths for pack in run.packs for f in pack if not hasattr(f.stage, "name")]
    assert Counter(depths) == dict.fromkeys([(8,), (8, 4), (16,), (16, 8), (16, 8, 4)], 2)
    assert len(trees) == 2  # one for each inner fold


def test_fine_tuning_starts_from_the_pretrained_weights(tmp_path):
    run = Inline(plan_for(tmp_path, models=[changed(EWAS, space={"lr": 1e-12})]), tmp_path)
    selection = run.search([0])["ewas", 0]
    arm, name = run.plan.arms[0], "encoder.1.linear.weight"
    tuned = run.refit("ewas", 0, selection).weights[name]
    last_depth = replace(
        run.packs[0][0], fold=run.plan.splits.training[0].whole, recipe=arm.recipe(selection.config).first(-1)
    )
    assert_allclose(tuned, run.cache.load(last_depth).weights[name], atol=1e-9)


@pytest.mark.parametrize("lose_weights", [False, True])
def test_interrupted_search_ends_the_same_and_repeats_no_pack(tmp_path, lose_weights):
    plan = plan_for(tmp_path, models=[AUTOSURV], search={"trials": 9, "pretrain_trials": 3})
    whole = Inline(plan, tmp_path / "whole")
    expected = untimed(whole.search([0]))
    for cut in range(1, len(whole.packs)):
        first, second = (Inline(plan, tmp_path / str(cut)) for _ in range(2))
        first.search([0], most_packs=cut)
        if lose_weights:
            first.cache.folder.remove("weights")
            first.cache.folder.remove("rungs")
        found = untimed(second.search([0]))
        assert len(first.packs) + len(second.packs) == len(whole.packs)
        assert found["autosurv", 0].config == expected["autosurv", 0].config
        assert lose_weights or found == expected


def test_rung_weights_go_when_their_bracket_ends(tmp_path):
    run = Inline(plan_for(tmp_path, search={"trials": 9}), tmp_path)
    run.search()
    assert (run.cache.folder / "weights").names() == (run.cache.folder / "rungs").names() == []


@EACH_MODEL
def test_saved_model_gives_its_training_risks_and_one_patient_the_same_alone(tmp_path, model):
    run = Inline(plan_for(tmp_path, models=[model]), tmp_path)
    loaded = run.refit(model["model"], -1, run.search([-1])[model["model"], -1])
    assert_array_equal(loaded.risk(run.plan.cohort), loaded.training["risk"])
    assert_allclose(loaded.risk(run.plan.cohort.take(np.array([5]))), loaded.training["risk"][5], atol=1e-5)


@pytest.mark.parametrize("model", ["clinical_cox", changed(DEEPSURV, space={"batch_size": 32, "layers": 1})])
def test_strata_keep_a_site_effect_out_of_the_risk(tmp_path, model):
    tables, site = simulate(400), np.arange(400) % 2
    tables["clinical"] = tables["clinical"].assign(
        site=site, dye=site + np.random.default_rng(5).normal(0, 0.5, 400)
    )
    tables["clinical"].loc[site == 1, "time"] /= 1000
    links = []
    for strata in (None, "site"):
        plan = plan_for(
            tmp_path, tables, models=[model], cohort={"covariates": ["age", "dye"], "strata": strata}
        )
        run, name = Inline(plan, tmp_path / str(strata)), plan.arms[0].name
        links.append(
            np.corrcoef(run.refit(name, -1, run.search([-1])[name, -1]).risk(plan.cohort), site)[0, 1]
        )
    assert links[0] > max(0.4, 2 * abs(links[1]))


@pytest.mark.parametrize("kind", ["counts", "abundances", "betas", "heavy tails", "gaps"])
def test_default_scaling_learns_the_risk_from_any_kind_of_value(tmp_path, kind):
    tables, rng = simulate(200), np.random.default_rng(1)
    x = tables["mrna"]
    tables["mrna"] = {
        "counts": lambda: np.exp(x.assign(housekeeping=14) / 2 + 5 + rng.normal(0, 2, (200, 1))).round(),
        "abundances": lambda: np.exp(2 * x + 3),
        "betas": lambda: 1 / (1 + np.exp(-2 * x)),
        "heavy tails": lambda: x.mask(rng.random(x.shape) < 0.02, 3000),
        "gaps": lambda: x.mask(rng.random(x.shape) < 0.3),
    }[kind]()
    run = Inline(
        plan_for(tmp_path, tables, models=[changed(DEEPSURV, clinical=False, omics=["mrna"])]), tmp_path
    )
    assert held_out_c(run, "deepsurv", 0, run.search([0])["deepsurv", 0]) > 0.7
