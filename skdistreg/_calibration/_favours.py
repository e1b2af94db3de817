"""Learn which values the targets favour or shun, beyond what forecasts expect.

The cells are the bounds and, if the targets lie on a lattice as ratings and counts do,
its points. A bound is often reached by draws that were clipped, though by no target.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._checks import Floats
from ..distributions._internal import Favours, LevelMap, collect, support_of
from ._held_out import HeldOutForecast

_MOST_CELLS = 512
_SHUNNED = 1e-4  # the factor on a bound that no target touches
_PRIOR_SDS = 0.1, 0.3, 0.7, 1.5  # of the logarithms of the factors


def fit_favours(
    held: HeldOutForecast, then: Sequence[LevelMap] = ()
) -> list[Favours | None]:
    """Return each output's factors or None, or an empty list if none needs any.

    Those of the bounds allow for the maps of the levels that are applied ``then``.
    """
    k = held.rows.y.shape[1]
    found = [
        _of_output(held.of_output(j), then[j] if then else None, is_alone=k == 1)
        for j in range(k)
    ]
    return found if any(found) else []


def _of_output(
    held: HeldOutForecast, then: LevelMap | None, is_alone: bool
) -> Favours | None:
    training = held.training
    # Factors would keep neither a mean in proportion nor two forecasts in order.
    if training.has_exposure or training.is_monotonic or not np.ptp(training.y):
        return None
    if held.rows.ends is not None:
        return None
    y, support = np.r_[training.y[:, 0], held.rows.y[:, 0]], support_of(held.dist)
    if (is_alone or support.integer) and (step := lattice_step(y)):
        low, high = np.quantile(y, [0.002, 0.998], method="nearest")
        cuts = low + step * (np.arange(round((high - low) / step) + 2) - 0.5)
        cells = Favours(cuts, np.ones(len(cuts), dtype=bool), np.ones(len(cuts) + 1))
        logs, evidence = _fit_logs(held, cells)
        if evidence > 3:  # nats, which chance hardly gives
            return replace(cells, factors=np.exp(logs))
    bounds = np.r_[support.lower[0], support.upper[0]]
    if support.integer or not (finite := np.isfinite(bounds)).any():
        return None
    cells = Favours(bounds[finite], np.array([False, True])[finite], np.ones(0))
    is_touched = np.isin(np.arange(finite.sum() + 1), cells.cell_of(y))
    logs = _fit_logs(held, cells, then)[0] * (not training.in_time_order)
    shunned = np.full(len(logs), _SHUNNED)
    if then:  # a map that widens the tails would bring the masses back
        low, high = then.inverse(np.array([_SHUNNED, 1 - _SHUNNED]))
        shunned[[0, -1]] = np.clip([low, 1 - high], _SHUNNED**3, _SHUNNED)
    return replace(cells, factors=np.where(is_touched, np.exp(logs), shunned))


def lattice_step(y: Floats) -> float:
    """Return the distance between the values that targets can take, or 0 for any."""
    values = np.unique(y)
    if len(values) < 3:
        return 0.0
    step = np.diff(values).min()
    if np.ptp(np.quantile(y, [0.002, 0.998])) > _MOST_CELLS * step:
        return 0.0
    steps = (values - values[len(values) // 2]) / step
    return float(step * (np.abs(steps - steps.round()).max() < 1e-3))


def _fit_logs(
    held: HeldOutForecast,
    cells: Favours,
    then: LevelMap | None = None,
) -> tuple[Floats, float]:
    """Return the log factors under the best prior, and the evidence for them."""
    chances = np.diff(collect(held.dist, cells.levels, len(cells.cuts) + 2))
    weight = held.shares * held.n_effective
    seen = np.bincount(cells.cell_of(held.rows.y[:, 0]), weight, chances.shape[1])
    if (training := held.training).are_sampled:
        # The other training rows help as far as noise, and not X, decides a share.
        usual = held.shares @ chances
        trust = (held.shares @ (chances * (1 - chances)) + 1e-9) / (
            usual * (1 - usual) + 1e-9
        )
        everyone = np.bincount(
            cells.cell_of(training.y[:, 0]), training.weight, len(seen)
        )
        seen += trust.clip(0, 1) * (everyone * weight.sum() / everyone.sum() - seen)
        seen *= weight.sum() / seen.sum()
    found = []
    for sd in _PRIOR_SDS:
        logs = np.zeros(len(seen))
        for _ in range(30):
            totals = chances @ np.exp(logs)
            expected = (weight / totals) @ chances * np.exp(logs)
            if then:
                levels = np.cumsum(chances * np.exp(logs), axis=1) / totals[:, None]
                expected = weight @ np.diff(then.below(levels), prepend=0.0)
            step = (seen - expected - logs / sd**2) / (
                np.maximum(seen, expected) + sd**-2
            )
            logs += step
        fit = seen @ logs - weight @ np.log(chances @ np.exp(logs))
        cost = np.sum((logs / sd) ** 2 + np.log1p(expected * sd**2)) / 2
        found.append((logs, float(fit - cost)))
    logs, evidence = max(found, key=lambda pair: pair[1])
    if held.training.in_time_order:  # the level of one stretch of time does not last
        place = np.arange(len(seen))
        logs = logs - np.polyval(
            np.polyfit(place, logs, 1, w=np.sqrt(seen + 1e-3)), place
        )
    return logs, evidence
