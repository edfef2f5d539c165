"""Univariate tests, stability and enrichment against libraries, plain loops and simulated nulls."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from explaining import Explained
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.stats import hypergeom
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.stats.multitest import multipletests
from studies import plan_for, simulate

from raysurv.cohort.cohort import Cohort, Layer
from raysurv.explain.enrichment import GeneSets
from raysurv.explain.gene_scores import running_sum
from raysurv.explain.stability import distance, stability
from raysurv.explain.univariate import Scaled, univariate_cox, wald_table


def cohort_of(x, risk, seed=0, **more):
    rng, rows = np.random.default_rng(seed), np.arange(len(x))
    layer = Layer(np.array([f"g{i}" for i in range(x.shape[1])]), x.astype(np.float32), rows)
    covariates = pd.DataFrame({"age": risk + rng.normal(size=len(x)), "sex": rng.choice(["f", "m"], len(x))})
    return Cohort(
        rows,
        rng.exponential(9 * np.exp(-risk)).round(),
        rng.random(len(x)) < 0.7,
        rows,
        covariates,
        {"mrna": layer},
        **more,
    )


@pytest.mark.parametrize("strata", [None, np.arange(150) % 3])
@pytest.mark.parametrize("adjust", [False, True])
def test_univariate_cox_equals_statsmodels_with_ties(adjust, strata):
    x = np.random.default_rng(1).uniform(size=(150, 12))
    x[:, 5] = 0.5
    cohort = cohort_of(x, 3 * x[:, 0], strata=strata)
    table = wald_table(**univariate_cox(Scaled.of(cohort, "mrna"), np.arange(12), adjust=adjust)).drop(5)
    beside = [cohort.covariates.age, cohort.covariates.sex == "f"] * adjust
    fits = [
        PHReg(
            cohort.time,
            np.column_stack([(own - own.mean()) / own.std(), *beside]),
            cohort.event,
            strata=strata,
            ties="efron",
        ).fit()
        for own in np.delete(x, 5, 1).T
    ]
    assert_allclose(
        table[["hazard_ratio", "lower", "upper"]],
        np.exp([[f.params[0], *f.conf_int()[0]] for f in fits]),
        rtol=1e-4,
    )
    assert_allclose(table.q_value, multipletests([f.pvalues[0] for f in fits], method="fdr_bh")[1], rtol=1e-3)


def test_a_mutation_with_no_event_among_its_carriers_gets_no_false_significance():
    cohort = cohort_of(np.zeros((100, 1)), np.zeros(100))
    cohort.layers["mrna"].values[np.flatnonzero(~cohort.event)[:4]] = 1
    assert wald_table(**univariate_cox(Scaled.of(cohort, "mrna"), np.arange(1))).p_value[0] > 0.5


def test_kendall_distance_of_equal_disjoint_and_swapped_lists():
    top = np.arange(10)
    assert (distance(top, top), distance(top, top + 10)) == pytest.approx((0, 1))
    assert distance(np.array([0, 1, 2]), np.array([0, 2, 1])) == pytest.approx(
        (1 / 4) / (1 / 2 + 1 / 2 + 1 / 4)
    )
    assert distance(top, np.array([1, 0, *top[2:]])) > 9 * distance(top, np.array([*top[:8], 9, 8]))


def test_stability_is_one_for_equal_profiles_and_the_chance_level_for_noise_or_ties():
    noise = np.random.default_rng(0).random((40, 30))
    assert stability(noise[[0, 0, 0]], 0)[0] == 1
    for profiles in (noise, 0 * noise):
        found, chance = stability(profiles, 0)
        assert found == pytest.approx(chance, abs=0.02)


def test_running_sum_equals_a_plain_walk_and_ties_do_not_depend_on_the_order():
    rng = np.random.default_rng(0)
    scores, members = rng.random((3, 50)), rng.random((6, 50)) < 0.3
    for own, found in zip(
        scores, running_sum(scores, np.sort(-scores), csr_array(members * 1.0)), strict=True
    ):
        order = np.argsort(-own)
        steps = [np.where(inside, own / own[inside].sum(), -1 / (~inside).sum())[order] for inside in members]
        assert_allclose(found, np.cumsum(steps, axis=1).max(1), atol=1e-12)
    tied, order = scores.round(1), rng.permutation(50)
    assert_allclose(
        running_sum(tied, np.sort(-tied), csr_array(members * 1.0)),
        running_sum(tied[:, order], np.sort(-tied), csr_array(members[:, order] * 1.0)),
    )


def gene_sets(sets, features=200, genes=None):
    x = np.random.default_rng(0).normal(size=(150, features))
    cohort = cohort_of(x, x[:, :20].sum(1) / 2)
    names = cohort.layers["mrna"].names
    return GeneSets(
        Scaled.of(cohort, "mrna"),
        names if genes is None else genes,
        {k: names[v] for k, v in sets.items()},
        4000,
        0,
    )


def test_over_representation_of_single_genes_is_hypergeometric_among_the_measured():
    sets = gene_sets({"some": [*range(16, 20), *range(10), *range(100, 116)]})
    found = (
        sets.test(np.roll(np.arange(200.0)[::-1], 14), np.arange(200), top=12)
        .set_index("test")
        .loc["overrepresentation"]
    )
    assert (found.statistic, found["size"]) == (4, 30)
    assert found.profile_p == pytest.approx(hypergeom.sf(3, 200, 30, 12), rel=0.4)


@pytest.mark.parametrize("without_gene", [0, 1])
def test_profile_p_is_that_of_shuffling_the_whole_profile(without_gene):
    rng, genes = np.random.default_rng(1), np.array([f"g{i}" * (i < 200 - without_gene) for i in range(200)])
    profile, inside = rng.exponential(size=200) + 0.9 * (np.arange(200) < 20), np.arange(200) < 20

    def walk(own):
        steps = np.where(inside, own / own[inside].sum(), -1 / (180 - without_gene))[genes != ""]
        return steps[np.argsort(-own[genes != ""])].cumsum().max()

    expected = np.mean([walk(rng.permutation(profile)) >= walk(profile) for _ in range(4000)])
    sets = gene_sets({"planted": range(20)}, genes=genes)
    found = [replace(sets, seed=i).test(profile, np.arange(200), 20).profile_p[0] for i in range(8)]
    assert 0.005 < expected < 0.3
    assert np.mean(found) == pytest.approx(expected, rel=0.3)


def test_genes_that_share_a_cluster_count_as_one_draw():
    sets, profile = gene_sets({"planted": range(20)}), np.arange(10.0)[::-1].repeat(20)
    alone, clustered = (
        sets.test(profile, units, 20).p_value for units in (np.arange(200), np.arange(200) // 20)
    )
    assert (alone < 0.001).all()
    assert clustered.between(0.05, 0.2).all()  # one cluster in ten, as far as twenty hits can tell


def test_a_set_is_not_enriched_for_holding_the_kind_of_gene_that_the_model_favours():
    sets, favoured = gene_sets({"planted": range(20)}), np.arange(200) < 60
    profile = np.random.default_rng(0).random(200) + 3 * favoured
    blind, aware = (sets.test(profile, np.arange(200), 60, kinds).p_value for kinds in (None, favoured * 1))
    assert blind.max() < 0.01 < 0.05 < aware.min()


def test_genes_with_many_sites_are_not_enriched_for_that_alone():
    genes = np.array([f"many{i // 12}" for i in range(120)] + [f"one{i}" for i in range(80)])
    sets, rng = gene_sets({"many": range(120), "one": range(120, 140)}, genes=genes), np.random.default_rng(0)
    found = pd.concat(sets.test(rng.exponential(size=200), np.arange(200), 20) for _ in range(30))
    assert found.groupby("gene_set")["size"].first().to_dict() == {"many": 10, "one": 20}
    assert (found.profile_p < 0.05).mean() < 0.1


def test_with_shuffled_outcomes_enrichment_keeps_its_level_though_the_genes_of_a_set_move_together(tmp_path):
    found = []
    for seed in range(25):
        tables = simulate(80, seed)
        del tables["mirna"]
        tables["clinical"][["time", "event"]] = (
            tables["clinical"][["time", "event"]].sample(frac=1, random_state=seed).values
        )
        model = {"model": "coxph", "space": {"l2": 300}}
        plan = plan_for(tmp_path / str(seed), tables, models=[model], cohort={"covariates": []})
        run = Explained(plan, tmp_path / str(seed), splits=(0, 1, -1))
        found.append(
            run.explain(
                methods=["kernel_shap", "permutation", "univariate"], coalitions=1, centres=40, top=10
            )["enrichment"].assign(seed=seed)
        )
    found = pd.concat(found)
    alarms = (found.q_value <= 0.05).groupby([found.method, found.test, found.seed]).any()
    assert max((found.p_value <= 0.05).mean(), alarms.mean()) <= 0.05
    assert (found.profile_p <= 0.05).mean() > 0.12  # what shuffling the genes alone would have claimed
