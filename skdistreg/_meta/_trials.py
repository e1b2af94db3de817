"""Fit a pool's parts in turn, and spend time only on those that earn it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .._estimators._source import Source
from .._fit import Allowance
from ._pool_fitting import Fitted, FittedPool, PoolPlan

_TRIAL = 1 / 8  # of the effort
_LEAST_TRIAL = 1 / 32  # an effort below which a trial would show nothing
_FOR_PARTS = 0.8  # of the time; the rest is for mixing and calibration
_BAR = 0.1, 0.6, 0.7, 0.95  # how far a fit has come after each of its stages


@dataclass
class Trials:
    """One fit of a ``plan``, within the allowance of its ``source``.

    The ``free`` parts cost next to nothing. The ``lead`` is the part that is most often
    best on such a table, and gets the whole effort. The others get a short trial, and a
    full fit only if their trials improve the mixture beyond the noise. Of the parts
    that ``keep_time``, each stops by itself; the time of any other is foreseen from its
    trial.
    """

    plan: PoolPlan
    source: Source
    free: list[str]
    lead: str | None
    keep_time: list[str]
    was_cut_short: bool = False
    _fitted: dict[str, Fitted] = field(default_factory=dict)
    _trial_seconds: dict[str, float] = field(default_factory=dict)

    def run(self, finish: bool) -> FittedPool:
        """Return the pool, which is calibrated if it is to ``finish``."""
        whole = self.source.allowance
        self._allowed = whole.within(_FOR_PARTS * whole.seconds_left())
        for name in self.free:
            self._fit(name, 1.0, (0, _BAR[0]))
        if self.lead:
            if self.lead not in self.keep_time and math.isfinite(whole.end):
                self._try(self.lead, (_BAR[0], _BAR[0]))
            self._fit_fully(self.lead, _BAR[:2])
        others = [
            name for name in self.plan.parts if name not in [*self.free, self.lead]
        ]
        if _TRIAL * whole.effort >= _LEAST_TRIAL:
            for name, span in _spans(others, *_BAR[1:3]):
                self._try(name, span)
        if tried := [name for name in others if name in self._fitted]:
            gain = self._plan().gain_of(tried, self.source, self._in_order())
            for name, span in _spans(tried, *_BAR[2:]):
                if gain is None or gain.share > gain.error:
                    self._fit_fully(name, span)
        return self._plan().combine(self.source, self._in_order(), finish)

    def _plan(self) -> PoolPlan:
        parts = {k: part for k, part in self.plan.parts.items() if k in self._fitted}
        return replace(self.plan, parts=parts)

    def _in_order(self) -> list[Fitted]:
        return [self._fitted[name] for name in self._plan().parts]

    def _try(self, name: str, span: tuple[float, float]) -> None:
        """Fit a part briefly, unless two thirds of the time have gone."""
        if self._fitted and self._allowed.share_left() < 1 / 3:
            self.was_cut_short = True
            return
        start = time.time()
        self._fit(name, _TRIAL, span)
        self._trial_seconds[name] = time.time() - start

    def _fit_fully(self, name: str, span: tuple[float, float]) -> None:
        """Fit a part with all the effort that there is time for."""
        share, left = 1.0, self._allowed.seconds_left()
        if seconds := self._trial_seconds.get(name):
            share = min(_TRIAL * left / seconds, 1.0)
        elif name not in self.keep_time and math.isfinite(left):
            share = 0.0  # there was no time for a trial either
        self.was_cut_short |= share < 1 or left <= 0
        if not self._fitted or (left > 0 and share > 2 * _TRIAL):
            self._fit(name, share, span)

    def _fit(self, name: str, share: float, span: tuple[float, float]) -> None:
        allowed = self._allowed
        report = allowed.report and _between(allowed.report, *span)
        own = Allowance(share * allowed.effort, allowed.start, allowed.end, report)
        self._fitted[name] = self.plan.parts[name].fit(self.source.allowing(own), False)
        self.was_cut_short |= bool(own.overruns)
        if report:
            report(1.0)


def _spans(
    names: list[str], start: float, end: float
) -> list[tuple[str, tuple[float, float]]]:
    """Share a stretch of the progress bar among some parts."""
    step = (end - start) / max(len(names), 1)
    return [
        (name, (start + i * step, start + (i + 1) * step))
        for i, name in enumerate(names)
    ]


def _between(
    report: Callable[[float], None], start: float, end: float
) -> Callable[[float], None]:
    return lambda done: report(start + done * (end - start))
