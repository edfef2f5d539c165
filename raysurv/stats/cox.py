"""Cox regression by Newton's method, for many models of one outcome at once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from raysurv.nn.cox import RiskSets, Ties, loss_and_slope, risk_order

_MOST_STEPS, _ENOUGH = 60, 1e-10  # the gain in log likelihood that the next step promises
_CLOSELY = {"ftol": 1e-15, "gtol": 1e-7, "maxcor": 30}
_FLOOR = 1e-9  # keeps the information invertible for a column that is constant among those at risk


@dataclass(frozen=True)
class CoxFit:
    """coefficients: (models, columns). information: (models, columns, columns). Both include the penalty."""

    coefficients: np.ndarray
    information: np.ndarray
    log_likelihood: np.ndarray

    @property
    def standard_errors(self) -> np.ndarray:
        return np.sqrt(np.linalg.inv(self.information).diagonal(axis1=1, axis2=2))


class CoxRegression:
    """Every `x` is (models, columns, rows), with the rows in the order of `time`. One model's may serve all."""

    def __init__(
        self, time: np.ndarray, event: np.ndarray, strata: np.ndarray | None = None, ties: Ties = "efron"
    ) -> None:
        self.order = risk_order(time, event, strata)
        outcome = [torch.from_numpy(x[self.order])[None] for x in (time, event, strata) if x is not None]
        self.sets = RiskSets.of(*outcome, ties=ties)
        self.event = outcome[1][0] != 0
        self.events = int(self.event.sum())
        self.ends, self.shares = (
            x.view(-1, len(time))[:, self.event] for x in (self.sets.ends, self.sets.shares)
        )

    def fit(
        self, x: np.ndarray, penalty: np.ndarray | float = 0.0, start: np.ndarray | None = None
    ) -> CoxFit:
        """Maximises the log partial likelihood − Σ penalty / 2 × coefficient². penalty: (models, columns)."""
        columns = self._ordered(x)
        ridge = torch.as_tensor(penalty + _FLOOR + np.zeros(x.shape[:2]))
        beta = torch.zeros_like(ridge) + (0 if start is None else torch.from_numpy(start))
        best, step = torch.full((len(beta),), -torch.inf, dtype=beta.dtype), torch.zeros_like(beta)
        curvature = torch.diag_embed(ridge)
        moving = torch.arange(len(beta))
        for _ in range(_MOST_STEPS):
            tried, own = beta[moving] + step[moving], ridge[moving]
            value, score, information = self._at(columns if len(x) == 1 else columns[moving], tried)
            value -= (own * tried.square()).sum(1) / 2
            better = value >= best[moving] - _ENOUGH
            accepted, overshot = moving[better], moving[~better]
            beta[accepted], best[accepted] = tried[better], value[better]
            curvature[accepted] = (information + torch.diag_embed(own))[better]
            slope = (score - own * tried)[better]
            step[accepted] = torch.linalg.solve_ex(curvature[accepted], slope)[0].nan_to_num(0, 0, 0)
            step[overshot] /= 2
            moving = torch.cat([accepted[(step[accepted] * slope).sum(1) > _ENOUGH], overshot])
            if not len(moving):
                break
        return CoxFit((beta + step * (best > -torch.inf)[:, None]).numpy(), curvature.numpy(), best.numpy())

    def ridges(self, x: np.ndarray, penalties: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The coefficients of `fit` for one x (columns, rows) under each penalty, where the columns are many.

        The information costs columns² × rows, so it is found only once, at zero. It then scales L-BFGS's steps.
        """
        from scipy.linalg import cholesky, solve_triangular
        from scipy.optimize import minimize

        ordered = self._ordered(x[None])
        information, x = self._at(ordered, ordered.new_zeros(1, len(x)))[2][0].numpy(), ordered[0].numpy()

        def objective(z: np.ndarray, ridge: np.ndarray, unscale: Callable) -> tuple[float, np.ndarray]:
            beta = unscale(z)
            loss, slope = loss_and_slope(torch.from_numpy(beta @ x)[None], self.sets)
            gradient = self.events * (x @ slope[0].numpy()) + ridge * beta
            return self.events * loss.item() + ridge @ beta**2 / 2, unscale(gradient, trans="T")

        for ridge in penalties:
            factor = cholesky((information + np.diag(ridge + _FLOOR)).T, overwrite_a=True)
            unscale = partial(solve_triangular, factor, check_finite=False)
            yield unscale(
                minimize(objective, 0 * ridge, (ridge, unscale), "L-BFGS-B", True, options=_CLOSELY).x
            )

    def score_statistics(self, features: np.ndarray) -> np.ndarray:
        """The z of the score test for each of (features, rows) by itself: for two groups, the log-rank test."""
        _, score, information = self._at(
            self._ordered(features[:, None]), torch.zeros(1, 1, dtype=torch.float64)
        )
        return (score.view(-1) / (information.view(-1).clamp(min=0) + _FLOOR).sqrt()).numpy()

    def residuals(self) -> np.ndarray:
        """Martingale residuals without covariates: each row's event, less the events expected by its time."""
        _, slope = loss_and_slope(torch.zeros(1, len(self.order), dtype=torch.float64), self.sets)
        return -self.events * slope[0].numpy()[self.order.argsort()]

    def risk_set_means(self, x: Tensor, risk: Tensor) -> Tensor:
        """(models, columns, events): what each event's row is compared with. Rows are in `order` here."""
        hazard = (risk - risk.amax(1, keepdim=True)).exp().unsqueeze(1)

        def over_sets(values: Tensor) -> Tensor:
            running = values.cumsum(2)
            terms = [
                running.index_select(2, at).mul_(share)
                for at, share in zip(self.ends, self.shares, strict=True)
            ]
            return sum(terms[1:], terms[0])

        return over_sets(x * hazard) / over_sets(hazard).clamp(min=1e-300)

    def _ordered(self, x: np.ndarray) -> Tensor:
        values = torch.from_numpy(x[..., self.order]).double().contiguous()
        return values - values.mean(2, keepdim=True)

    def _at(self, x: Tensor, beta: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The log partial likelihood, its gradient and the information."""
        shared = len(beta) == 1 and not beta.any()
        risk = x.new_zeros(1, x.shape[2]) if shared else _product(beta.unsqueeze(1), x.mT).squeeze(1)
        loss, slope = loss_and_slope(risk, self.sets)
        residual = -self.events * slope.unsqueeze(1)
        means = self.risk_set_means(x, risk)
        information = _squares(x * (self.event.double() - residual).clamp(min=0).sqrt()) - _squares(means)
        return -self.events * loss, _product(residual, x).squeeze(1), information


def _squares(a: Tensor) -> Tensor:
    """a × aᵀ for each model. NumPy knows that it is symmetric, and does half of the work."""
    return torch.from_numpy(a[0].numpy() @ a[0].numpy().T)[None] if len(a) == 1 else _product(a, a)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """a × bᵀ for each model. A batch of tiny matrices is far quicker element by element."""
    if a.shape[1] == 1 and 1 in b.shape[1:]:
        return a * b.mT if b.shape[2] == 1 else (a * b).sum(2, keepdim=True)
    return a @ b.mT
