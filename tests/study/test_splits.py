import numpy as np
import pandas as pd
import pytest
from studies import folds_table, plan_for, simulate

from raysurv.errors import UserError


def with_two_samples_each():
    tables = simulate(120)
    tables["clinical"]["patient"] = np.arange(120) // 2
    return tables


def all_pairs(splits):
    for training in splits.training:
        yield from ((fold.train, fold.valid) for fold in training.inner)
        if training.split in splits.test:
            yield training.whole.train, splits.test[training.split]


def test_repeated_k_fold_tests_every_row_once_a_repeat_with_equal_events(tmp_path):
    plan = plan_for(tmp_path, simulate(103), splits={"outer": 4, "repeats": 2})
    tests = list(plan.splits.test.values())
    for repeat in (tests[:4], tests[4:]):
        assert sorted(np.concatenate(repeat)) == list(range(103))
        assert np.ptp([plan.cohort.event[rows].sum() for rows in repeat]) <= 1
        assert np.ptp([len(rows) for rows in repeat]) <= 1
    assert set(tests[0]) != set(tests[4])


def test_repeated_hold_out_is_stratified(tmp_path):
    plan = plan_for(tmp_path, simulate(200), splits={"holdout": 0.3, "repeats": 4})
    assert len({tuple(rows) for rows in plan.splits.test.values()}) == 4
    for rows in plan.splits.test.values():
        assert len(rows) == pytest.approx(60, abs=1)
        assert plan.cohort.event[rows].sum() == pytest.approx(0.3 * plan.cohort.event.sum(), abs=1)


@pytest.mark.parametrize("splits", [{"outer": 5}, {"holdout": 0.25, "repeats": 3}])
def test_one_patient_is_never_on_both_sides(tmp_path, splits):
    plan = plan_for(tmp_path, with_two_samples_each(), cohort={"patient": "patient"}, splits=splits)
    for first, second in all_pairs(plan.splits):
        assert len(first) > len(second) > 0
        assert not set(first // 2) & set(second // 2)


def test_inner_folds_divide_exactly_the_training_rows(tmp_path):
    for training in plan_for(tmp_path, splits={"outer": 3, "inner": 4}).splits.training:
        assert sorted(np.concatenate([fold.valid for fold in training.inner])) == list(training.whole.train)
        assert all(
            sorted([*fold.train, *fold.valid]) == list(training.whole.train) for fold in training.inner
        )


def test_splits_file_is_followed(tmp_path):
    tables = simulate()
    tables["folds"] = folds_table(tables["clinical"].index, 3).rename(index={0: 7})
    plan = plan_for(tmp_path, tables, splits={"file": "folds.csv"})
    pd.testing.assert_frame_equal(
        *(
            t.sort_values(["split", "sample_id"], ignore_index=True)
            for t in (plan.splits.table(plan.cohort), tables["folds"].reset_index())
        )
    )


def test_splits_file_that_divides_a_patient_is_refused(tmp_path):
    tables = with_two_samples_each()
    tables["folds"] = folds_table(tables["clinical"].index)
    with pytest.raises(UserError, match=r'in split 0, "p000" is a test sample, but its patient'):
        plan_for(tmp_path, tables, cohort={"patient": "patient"}, splits={"file": "folds.csv"})


@pytest.mark.parametrize(("column", "value"), [("role", "validation"), ("sample_id", "nobody")])
def test_splits_file_with_a_wrong_value_is_refused(tmp_path, column, value):
    tables = simulate()
    tables["folds"] = folds_table(tables["clinical"].index)
    tables["folds"].iloc[3, tables["folds"].columns.get_loc(column)] = value
    with pytest.raises(UserError, match=f'folds.csv: column "{column}" holds "{value}"'):
        plan_for(tmp_path, tables, splits={"file": "folds.csv"})


@pytest.mark.parametrize(
    ("splits", "remedy"), [({"outer": 5}, "splits.outer"), ({"outer": 2, "inner": 3}, "splits.inner")]
)
def test_fold_without_a_comparable_pair_is_found_before_training(tmp_path, splits, remedy):
    tables = simulate()
    tables["clinical"]["event"] = (np.arange(90) < 4).astype(int)
    with pytest.raises(UserError, match=f"no event that another row outlives.*Lower {remedy}"):
        plan_for(tmp_path, tables, splits=splits)


def test_fixed_test_set_has_repeated_stratified_inner_hold_outs(tmp_path):
    plan = plan_for(tmp_path, simulate(200), splits={"holdout": 0.2, "inner": 10, "inner_holdout": 0.25})
    (training, _), event = plan.splits.training, plan.cohort.event
    assert len({fold.valid.tobytes() for fold in training.inner}) == 10
    for fold in training.inner:
        assert sorted([*fold.train, *fold.valid]) == sorted(set(range(200)) - set(plan.splits.test[0]))
        assert len(fold.valid) == pytest.approx(40, abs=1)
        assert event[fold.valid].mean() == pytest.approx(event.mean(), abs=0.02)


def test_balanced_splits_differ_less_in_time_and_the_named_columns_than_random_ones(tmp_path):
    tables = simulate(200)
    traits = pd.get_dummies(tables["clinical"][["time", "age", "stage"]], dtype=float)

    def gaps(**more):
        splits = {"holdout": 0.2, "repeats": 5, "inner": 1, "inner_holdout": 0.25} | more
        made = plan_for(tmp_path, tables, splits=splits).splits
        parts = [(t.inner[0].train, t.inner[0].valid, made.test[t.split]) for t in made.training[:-1]]
        assert [len(rows) for rows in parts[0]] == pytest.approx([120, 40, 40], abs=1)
        return np.mean(
            [np.ptp([traits.iloc[rows].mean() for rows in three], axis=0) for three in parts], axis=0
        )

    assert (gaps(balance=["age", "stage"]) / traits.std()).mean() < 0.7 * (gaps() / traits.std()).mean()
