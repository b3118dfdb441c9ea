"""BIC and ICL, at a maximum of the likelihood that is sought from the posterior's draws."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pymc as pm
import xarray as xr
from scipy import optimize

from inference.arrays import Floats
from inference.comparison.evidence.space import Space, Values
from inference.decisions.draws import evenly_spaced

MAX_PARAMETERS = 2000
_MOST_STARTS = 32
#: In densities of a cell under a component: when the search ends whatever it has found, and when
#: it ends if the highest maximum has been reached `_CONFIRMATIONS` times more than all others.
_MOST_WORK, _MUCH_WORK, _CONFIRMATIONS = 1e9, 1e8, 4
_CANDIDATES, _MOST_ITERATIONS = 400, 2000
#: Log-likelihoods this close are the same maximum.
_SAME = 0.02


class Likelihood(ABC):
    """A likelihood with its latent labels summed out.

    Attributes
    ----------
    needs
        The free variables and Deterministics that it is a function of.
    parameters, observations
        BIC's two counts.
    cells
        Rows × columns × components, as a measure of the work in one evaluation.
    spike
        How far a row's log-density may rise above its greatest in any draw. Beyond that, a
        component is taken to be collapsing on a few rows, where the likelihood has no bound.
    """

    needs: Sequence[str]
    parameters: int
    observations: float
    cells: int
    spike: float

    @abstractmethod
    def totals(self, values: Values) -> Floats:
        """The log-likelihood of each draw. It must be smooth, and may be approximate."""

    @abstractmethod
    def peaks(self, values: Values) -> Floats:
        """Each row's greatest log-density in any draw, on the scale of `totals`."""

    @abstractmethod
    def summary(self, values: Values) -> tuple[float, float]:
        """At one draw: the log-likelihood, and the sum of the entropies of the rows' labels."""

    @abstractmethod
    def spurious(self, values: Values) -> bool:
        """Whether one draw is degenerate in some way that `spike` would not show."""


@runtime_checkable
class HasLikelihood(Protocol):
    def likelihood(self) -> Likelihood:
        """It may refuse, with the reason why BIC does not apply."""


@dataclass(frozen=True)
class Maximum:
    """The highest maximum found, which `reached` of the `starts` climbed to."""

    log_likelihood: float
    entropy: float
    parameters: int
    observations: float
    reached: int
    starts: int

    @property
    def bic(self) -> float:
        return self.parameters * math.log(self.observations) - 2 * self.log_likelihood

    @property
    def icl(self) -> float:
        return self.bic + 2 * self.entropy


def maximise(
    model: pm.Model, posterior: xr.Dataset, likelihood: Likelihood, rng: np.random.Generator
) -> Maximum:
    """Climb from several draws, with no prior, on the declaration's unconstrained space."""
    if likelihood.parameters > MAX_PARAMETERS:
        raise ValueError(
            f"The likelihood has {likelihood.parameters:,} parameters, and is maximised for at "
            f"most {MAX_PARAMETERS:,}."
        )
    with np.errstate(all="ignore"):  # trial steps reach far
        surface = _Surface(model, posterior, likelihood)
        tops: list[tuple[float, Floats]] = []
        for tried, start in enumerate(surface.starts(rng), 1):
            if (top := surface.climb(start)) is not None:
                tops.append(top)
            best = max(tops, key=lambda top: top[0], default=(math.nan, start))
            reached = sum(bool(height > best[0] - _SAME) for height, _ in tops)
            spent = surface.work > _MOST_WORK * (1 if tops else 4)
            confirmed = surface.work > _MUCH_WORK and reached >= _CONFIRMATIONS + (tried - reached)
            if spent or confirmed or _all_found([height for height, _ in tops]):
                break
        if not tops:
            raise ValueError(
                "The likelihood has no proper maximum near the draws: a component collapses on a "
                "few rows, or on tied values."
            )
        height, entropy = likelihood.summary(surface.values(best[1][np.newaxis]))
    return Maximum(height, entropy, likelihood.parameters, likelihood.observations, reached, tried)


def _all_found(heights: list[float]) -> bool:
    """Whether under half a maximum is expected to be unseen, by Boender and Rinnooy Kan's rule.

    That takes 8 climbs if all agree, 17 if they end at two heights, and 30 if at three.
    """
    climbs, seen = len(heights), 1 + int((np.diff(np.sort(heights)) > _SAME).sum())
    return seen * (climbs - 1) < (seen + 0.5) * (climbs - seen - 2) and climbs > seen + 2


class _Surface:
    """The log-likelihood as a function of one vector, and the draws as such vectors."""

    def __init__(self, model: pm.Model, posterior: xr.Dataset, likelihood: Likelihood) -> None:
        self._likelihood, self.work = likelihood, 0
        length = posterior.sizes["draw"]
        chain, draw = np.divmod(evenly_spaced(posterior.sizes["chain"] * length, 4000), length)
        draws = {
            each.name: posterior[each.name].transpose("chain", "draw", ...).to_numpy()[chain, draw]
            for each in model.free_RVs
        }
        self._space = Space(model, draws, [], likelihood.needs)
        unconstrained = self._space.unconstrained(draws)
        self._shapes = {name: each.shape[1:] for name, each in unconstrained.items()}
        points = np.hstack([each.reshape(len(chain), -1) for each in unconstrained.values()])
        self._points = points[np.isfinite(points).all(axis=1)]
        if len(self._points) < 2:
            raise ValueError("The search for a maximum needs draws inside the parameters' bounds.")
        most = int(np.clip(_MOST_WORK / 10 / likelihood.cells, 20, _CANDIDATES))
        self._candidates = self._points[evenly_spaced(len(self._points), most)]
        self._heights = self.heights(self._candidates)
        self._ceiling = likelihood.peaks(self.values(self._candidates)) + likelihood.spike

    def values(self, points: Floats) -> dict[str, Floats]:
        edges = np.cumsum([math.prod(shape) for shape in self._shapes.values()])[:-1]
        pieces = zip(self._shapes.items(), np.split(points, edges, axis=1), strict=True)
        named = {name: piece.reshape(len(points), *shape) for (name, shape), piece in pieces}
        return self._space.log_density(named)[1]

    def heights(self, points: Floats) -> Floats:
        self.work += len(points) * self._likelihood.cells
        try:
            totals = self._likelihood.totals(self.values(points))
        except np.linalg.LinAlgError:
            return np.full(len(points), -np.inf)
        return np.where(np.isfinite(totals), totals, -np.inf)

    def starts(self, rng: np.random.Generator) -> list[Floats]:
        """The posterior mean if it beats all draws, the best draw, and then any."""
        mean, best = self._points.mean(axis=0), self._heights.argmax()
        first = [mean] if self.heights(mean[np.newaxis])[0] > self._heights[best] else []
        others = rng.permutation(self._candidates[np.isfinite(self._heights)])
        return [*first, self._candidates[best], *others][:_MOST_STARTS]

    def _axes(self, start: Floats) -> Floats:
        """Steps that each change the height by about 1, for the coordinates that change it."""
        steps = np.diag(np.clip(self._points.std(axis=0), 1e-12, 1.0))
        here, *around = self.heights(np.vstack([start, start + steps / 10, start - steps / 10]))
        above, below = np.reshape(around, (2, -1)) - here
        curvature = np.nan_to_num(100 * np.abs(above + below), posinf=1e4)
        moves = np.abs(above) + np.abs(below) > 1e-13 * abs(here)
        return (steps / np.sqrt(np.maximum(curvature, 1.0)))[moves]

    def _collapsing(self, point: Floats) -> bool:
        likelihood, values = self._likelihood, self.values(point[np.newaxis])
        try:
            bounded = (likelihood.peaks(values) <= self._ceiling).all()
            return not bounded or likelihood.spurious(values)
        except np.linalg.LinAlgError:
            return True

    def climb(self, start: Floats) -> tuple[float, Floats] | None:
        """The height and place of a maximum, or None if there is no proper one this way."""
        axes, base = self._axes(start), self._heights.max()
        step = max(1e-6, 4e-8 * math.sqrt(abs(base)))
        stencil, depths = np.vstack([0 * start, step * axes]), []

        def depth_and_slope(x: Floats) -> tuple[float, Floats]:
            heights = self.heights(start + x @ axes + stencil)
            if not np.isfinite(heights).all():
                return 1e6 + abs(base), np.zeros(len(x))
            return base - heights[0], (heights[0] - heights[1:]) / step

        def watch(intermediate_result: Any) -> None:
            depths.append(intermediate_result.fun)
            if len(depths) % 10 == 0 and (
                depths[-10] - depths[-1] < _SAME / 50
                or self._collapsing(start + intermediate_result.x @ axes)
            ):
                raise StopIteration

        options = {"maxiter": _MOST_ITERATIONS, "maxcor": 50, "ftol": 1e-10, "gtol": 2e-4}
        found = optimize.minimize(
            depth_and_slope,
            np.zeros(len(axes)),
            jac=True,
            method="L-BFGS-B",
            callback=watch,
            options=options,
        )
        end = start + found.x @ axes
        if len(depths) >= _MOST_ITERATIONS or self._collapsing(end):
            return None
        return base - found.fun, end
