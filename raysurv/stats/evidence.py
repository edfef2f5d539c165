"""A Cox model whose groups of columns each learn their own ridge penalty from the marginal likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch

from raysurv.nn.cox import loss_and_slope
from raysurv.stats.cox import CoxRegression

_GRID = np.linspace(-7, 7, 43)  # logs of a scale, in spreads from the usual
_PRIOR = (1 + _GRID**2 / 3) ** -2  # three degrees of freedom


@dataclass(frozen=True, eq=False)
class Group:
    """columns: (columns, rows). Their coefficients are normal, with mean 0 and deviation `scale`.

    The log of the scale has a Student's t prior, centred on `usual` and as wide as `spread`. Its heavy tails let
    clear evidence overrule it either way. A spread of 0 fixes the scale.
    """

    columns: np.ndarray
    usual: float
    spread: float = 0.0
    scale: float | None = None
    coefficients: np.ndarray | None = None

    @property
    def variances(self) -> np.ndarray:
        return np.full(len(self.columns), (self.scale or self.usual) ** 2)

    @property
    def fitted(self) -> np.ndarray:
        return np.zeros(len(self.columns)) if self.coefficients is None else self.coefficients

    @property
    def risk(self) -> np.ndarray:
        return self.fitted @ self.columns


@dataclass(frozen=True, eq=False)
class Posterior:
    """The mode of all groups' coefficients, and their covariance under Laplace's approximation."""

    cox: CoxRegression
    groups: list[Group]
    covariance: np.ndarray

    @classmethod
    def given_scales(cls, cox: CoxRegression, groups: Sequence[Group]) -> Self:
        x, variances, start = (
            np.concatenate([getattr(group, part) for group in groups])[None]
            for part in ("columns", "variances", "fitted")
        )
        fit = cox.fit(x, 1 / variances, start)
        fitted = [
            replace(group, coefficients=fit.coefficients[0, own])
            for group, own in zip(groups, _slices(groups), strict=True)
        ]
        factor = torch.linalg.cholesky(torch.from_numpy(fit.information[0]))
        return cls(cox, fitted, torch.cholesky_inverse(factor).numpy())

    @classmethod
    def of(cls, cox: CoxRegression, groups: Sequence[Group], rounds: int = 2) -> Self:
        """Learns the scales too. Groups that were fitted before start from there."""
        posterior = cls.given_scales(cox, groups)
        for _ in range(rounds):
            posterior = cls.given_scales(cox, posterior._rescaled())
        return posterior

    def joined_by(self, groups: Sequence[Group]) -> Self:
        return self.of(self.cox, [*self.groups, *groups], rounds=1)

    @cached_property
    def risk(self) -> np.ndarray:
        return np.sum([group.risk for group in self.groups], axis=0)

    @cached_property
    def residuals(self) -> np.ndarray:
        """Each row's event, less the events that the model expects of it."""
        _, slope = loss_and_slope(torch.from_numpy(self.risk[None, self.cox.order]), self.cox.sets)
        return -self.cox.events * slope[0].numpy()[self.cox.order.argsort()]

    @property
    def expected(self) -> np.ndarray:
        return self.cox.event.numpy()[self.cox.order.argsort()] - self.residuals

    def scores(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For further (columns, rows): the likelihood's slope, and the information that the model leaves."""
        order, count = self.cox.order, len(columns)
        x = np.concatenate([columns, *(group.columns for group in self.groups)])[:, order]
        x -= x.mean(1, keepdims=True)
        risk = torch.from_numpy(self.risk[None, order])
        means = self.cox.risk_set_means(torch.from_numpy(x)[None], risk)[0].numpy()
        own, shared = np.hsplit((x[:count] * self.expected[order]) @ x.T - means[:count] @ means.T, [count])
        return columns @ self.residuals, own - shared @ self.covariance @ shared.T

    def _rescaled(self) -> list[Group]:
        """Updates each group's scale in turn, given the others, with the likelihood taken as quadratic.

        The scale is not the likeliest, which is noisy, but the one that shrinks as much as the average
        over all scales does, each weighted by its posterior probability.
        """
        mean, covariance = np.concatenate([group.fitted for group in self.groups]), self.covariance.copy()
        groups, slices = list(self.groups), _slices(self.groups)
        for i, (group, own) in enumerate(zip(self.groups, slices, strict=True)):
            if not (group.spread and len(group.columns)):
                continue
            before, axes = np.linalg.eigh(covariance[own, own])
            information = (1 / before - 1 / group.variances).clip(min=1e-9)
            slope = axes.T @ mean[own] / before
            logs = np.log(group.usual) + group.spread * _GRID
            after = 1 / (information + np.exp(-2 * logs)[:, None])  # (scales, columns)
            evidence = (slope**2 * after + np.log(after) - 2 * logs[:, None]).sum(1) / 2
            chances, freedom = _PRIOR * np.exp(evidence - evidence.max()), after @ information
            scale = np.exp(np.interp(chances @ freedom / chances.sum(), freedom, logs))
            groups[i], now = replace(group, scale=scale), 1 / (information + scale**-2)
            pull = covariance[:, own] @ axes / before
            mean += pull @ (slope * (now - before))
            covariance += pull * (now - before) @ pull.T
        return [replace(group, coefficients=mean[own]) for group, own in zip(groups, slices, strict=True)]


def _slices(groups: Sequence[Group]) -> list[slice]:
    ends = np.cumsum([len(group.columns) for group in groups])
    return [slice(end - len(group.columns), end) for group, end in zip(groups, ends, strict=True)]
