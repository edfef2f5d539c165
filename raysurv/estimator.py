"""Any raysurv model as a scikit-learn estimator, with scikit-survival's outcome and no Ray."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isnan
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data
from sksurv.functions import StepFunction
from sksurv.util import check_y_survival

from raysurv.cohort.cohort import Cohort, Layer
from raysurv.errors import UserError, nearest, some
from raysurv.evaluate.curves import Forecast, Forecaster
from raysurv.models.baselines.clinical_cox import ClinicalCox
from raysurv.nn.concordance import c_index
from raysurv.refit.alone import fit_alone
from raysurv.search.arms import Arm, make_arms
from raysurv.search.spaces import PRETRAIN
from raysurv.study.load import make_study
from raysurv.study.schema import Study

Columns = Sequence[str | int]


class SurvivalEstimator(BaseEstimator):
    """model: a name from `raysurv models`, or "module:Class". Any further keyword is one of its parameters.

    Pretraining's are written `pretrain__latent`, and one layer's `mrna__reduce`. A list or a range is searched.
    covariates: columns of X, by name or place. By default those that are not numbers; for clinical_cox, all.
    omics: the columns of each layer. By default the other columns are one layer, "features".
    gene_sets: the features in each set.
    trials: if given, that many draws from the model's default space are searched too.
    inner: the folds of X that choose among configurations, and the epoch at which a network stops.
        With 0, a network trains for all its `epochs`.

    After `fit`: `config_`, the parameters that were given or chosen, and `unique_times_`.
    """

    def __init__(
        self,
        model: str = "coxph",
        *,
        covariates: Columns | None = None,
        omics: Mapping[str, Columns] | None = None,
        gene_sets: Mapping[str, Columns] | None = None,
        trials: int | None = None,
        inner: int = 3,
        random_state: int | None = 0,
        **parameters: Any,
    ) -> None:
        self.model, self.covariates, self.omics, self.gene_sets = model, covariates, omics, gene_sets
        self.trials, self.inner, self.random_state, self._parameters = trials, inner, random_state, parameters

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | self._parameters

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn, values are checked by `fit`; here the names of the model's parameters are too."""
        own = super().get_params(deep=False)
        self._parameters = self._parameters | {
            name: value for name, value in params.items() if name not in own
        }
        for name in params.keys() & own.keys():
            setattr(self, name, params[name])
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: np.ndarray) -> Self:
        """X: (rows, columns), with NaN where missing. y: a structured array of event and time."""
        check_consistent_length(X, y)
        event, time = check_y_survival(y)
        table = self._table(X, reset=True)
        self._covariates, self._layers = self._roles(table)
        self._numeric = set(table[self._covariates].select_dtypes(["number", "bool"]))
        cohort = replace(self._cohort(table), time=time.astype(float), event=np.array(event))
        study, arm = self._arm(cohort)
        searched = arm.has_choices or arm.model(arm.typical).keeps_best_epoch
        if searched and self.inner and not 2 <= self.inner <= event.sum():
            raise UserError(f"inner is {self.inner}, but must be from 2 to the {event.sum()} events, or 0.")
        if arm.has_choices and not self.inner:
            raise UserError(
                "inner is 0, so nothing can be searched. Give each parameter one value, or raise inner."
            )
        fitted, chosen = fit_alone(arm, cohort, study, self.inner * searched)
        self.forecaster_, self.config_ = Forecaster(fitted, chosen.c_index), chosen.config
        self.unique_times_ = np.unique(cohort.time)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """(rows,) of risks, higher for earlier events."""
        return self._forecast(X).risk

    def predict_survival_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """A `StepFunction` for each row, or with `return_array` their values at `unique_times_`."""
        return self._functions(self._forecast(X).survival(self.unique_times_[None]), return_array)

    def predict_cumulative_hazard_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        survival = self.predict_survival_function(X, return_array=True)
        return self._functions(-np.log(survival.clip(min=1e-300)), return_array)

    def score(self, X: Any, y: np.ndarray) -> float:
        """Harrell's C."""
        event, time = check_y_survival(y)
        if isnan(found := c_index(self.predict(X), time.astype(float), np.array(event))):
            raise UserError("No event in y is outlived by another row, so there is no C. Score more rows.")
        return found

    def _functions(self, values: np.ndarray, as_array: bool) -> np.ndarray:
        return values if as_array else np.array([StepFunction(self.unique_times_, row) for row in values])

    def _forecast(self, X: Any) -> Forecast:
        check_is_fitted(self, "forecaster_")
        return self.forecaster_.forecast(self._cohort(self._table(X, reset=False)))

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """With text for column names. After a fit on named columns, they may come in any order."""
        if not isinstance(X, pd.DataFrame):
            X = pd.DataFrame(
                validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
            ).infer_objects()
        else:
            if not reset and set(getattr(self, "feature_names_in_", [None])) <= set(X):
                X = X[self.feature_names_in_]
            validate_data(self, X, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", range(X.shape[1]))
        return X.set_axis(list(map(str, names)), axis=1).reset_index(drop=True)

    def _roles(self, table: pd.DataFrame) -> tuple[list[str], dict[str, list[str]]]:
        def named(columns: Columns, key: str) -> list[str]:
            names = [
                table.columns[c] if isinstance(c, int | np.integer) and c < table.shape[1] else str(c)
                for c in columns
            ]
            for name in (name for name in names if name not in table):
                raise UserError(f'{key}: X has no column "{name}". {nearest(name, table.columns)}')
            return names

        layers = {name: named(columns, f"omics.{name}") for name, columns in (self.omics or {}).items()}
        others = table.drop(columns=[name for names in layers.values() for name in names])
        covariates = list(
            others if self.model == ClinicalCox.name else others.select_dtypes(exclude=["number", "bool"])
        )
        covariates = covariates if self.covariates is None else named(self.covariates, "covariates")
        if self.omics is None and (rest := list(table.columns.drop(covariates))):
            layers = {"features": rest}
        return covariates, layers

    def _cohort(self, table: pd.DataFrame) -> Cohort:
        rows, layers = np.arange(len(table)), {}
        for name, columns in self._layers.items():
            values = _numbers(table[columns]).to_numpy(np.float32)
            layers[name] = Layer(np.array(columns), values, np.where(np.isnan(values).all(1), -1, rows))
        covariates = {
            name: _numbers(table[[name]])[name] if name in self._numeric else table[name].astype("str")
            for name in self._covariates
        }
        sets = {name: tuple(dict.fromkeys(map(str, genes))) for name, genes in (self.gene_sets or {}).items()}
        outcome = np.zeros(len(rows)), np.zeros(len(rows), bool)
        return Cohort(rows.astype(str), *outcome, rows, pd.DataFrame(covariates, rows), layers, sets)

    def _arm(self, cohort: Cohort) -> tuple[Study, Arm]:
        """By way of a study, so that every parameter is checked as it is there."""
        given = {
            name.replace("__", "."): value.item() if isinstance(value, np.generic) else value
            for name, value in self._parameters.items()
        }
        first = {
            name.removeprefix(f"{PRETRAIN}."): given[name]
            for name in given
            if name.startswith(f"{PRETRAIN}.")
        }
        space = {name: value for name, value in given.items() if not name.startswith(f"{PRETRAIN}.")}
        seed = np.random.default_rng().integers(2**31) if self.random_state is None else self.random_state
        written = {
            "seed": int(seed),
            "cohort": {"clinical": "X", "time_unit": "days", "covariates": self._covariates},
            "models": [{"model": self.model, "space": space, "pretrain": first}],
            "search": {"trials": self.trials} if self.trials else {},
        }
        study = make_study(written, Path(), type(self).__name__)
        try:
            arm = make_arms(study, cohort)[0]
        except UserError as error:
            raise UserError(str(error).replace("models.0.space.", "").replace("models.0.", "")) from None
        if self.trials:
            return study, arm
        own, pretraining = (
            {k: v for k, v in part.items() if k in given} for part in (arm.space, arm.pretrain_space)
        )
        return study, replace(arm, space=own, pretrain_space=pretraining)


def _numbers(table: pd.DataFrame) -> pd.DataFrame:
    try:
        numbers = table.astype(float)
    except (TypeError, ValueError) as error:
        raise UserError(
            f"X: a column of numbers holds something else ({error}). List categories as covariates."
        ) from None
    if len(infinite := numbers.columns[np.isinf(numbers.to_numpy()).any(0)]):
        raise UserError(f"X: {some(infinite)} holds an infinite value. Use NaN for one that is missing.")
    return numbers
