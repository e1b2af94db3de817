"""Fit a pool's parts cheaply, and give more effort to those that earn it."""

import time
from dataclasses import dataclass, field, replace
from functools import partial

from .._estimators._base import Outcome
from .._estimators._source import Source
from .._warning import run_in_workers
from ._pool_fitting import Fitted, FittedPool, Part, PoolPlan

_STEP = 4  # the factor between the efforts of two stages
_LEAST_EFFORT = 1 / 64  # below which a stage would show nothing
_LEAST_WEIGHT = 0.1  # in the mixture, that earns a part another stage
_LEAST_GAIN = 0.005  # the share of the CRPS that its last stage must have saved


@dataclass
class Stages:
    """One fit of a ``plan``, whose ``source`` allows each part some effort at most.

    Networks start with a sixteenth of that. Then the one with the most weight in the
    mixture carries on with four times as much, and so on, for as long as held-out rows
    show a gain. The ``complete`` parts, which cannot carry on, get all of it at once.
    """

    plan: PoolPlan
    source: Source
    complete: set[str]
    _fitted: dict[str, Fitted] = field(default_factory=dict)
    _efforts: dict[str, float] = field(default_factory=dict)
    _seconds: dict[str, float] = field(default_factory=dict)

    def run(self, finish: bool) -> Outcome[FittedPool]:
        """Return the pool, which is to be calibrated if it is to ``finish``."""
        allowance = self.source.allowance
        # The rest of the time is for mixing and calibration.
        self._allowed = allowance.within(0.85 * allowance.seconds_left())
        first = min(max(allowance.effort / _STEP**2, _LEAST_EFFORT), allowance.effort)
        self._fit(list(self.plan.parts), first)
        self._raise_efforts()
        return self._plan().combine(self.source, list(self._fitted.values()), finish)

    def _raise_efforts(self) -> None:
        ceiling, settled = self.source.allowance.effort, set(self.complete)
        last, before = "", 0.0
        while open_ := [
            k for k in self._fitted if k not in settled and self._efforts[k] < ceiling
        ]:
            mixer = self._plan().mixer(self.source, list(self._fitted.values()))
            if mixer is None:  # no rows are held out, so none can object
                weights = dict.fromkeys(open_, 1.0)
            else:
                shares, score = mixer.best()
                weights = dict(zip(self._fitted, shares, strict=True))
                if last in open_ and score > (1 - _LEAST_GAIN) * before:
                    settled.add(last)
                    open_.remove(last)
                if not mixer.beats_preferred():
                    return
                before = score
            last = max(open_, key=weights.__getitem__, default="")
            if not last or weights[last] < _LEAST_WEIGHT:
                return
            if (_STEP - 1) * self._seconds[last] > self._allowed.seconds_left():
                self.source.allowance.overruns.append(last)
                return
            self._fit([last], min(_STEP * self._efforts[last], ceiling))

    def _plan(self) -> PoolPlan:
        return replace(self.plan, parts={k: self.plan.parts[k] for k in self._fitted})

    def _fit(self, names: list[str], effort: float) -> None:
        """Fit some parts side by side, or carry on with one."""
        allowed = replace(self._allowed, effort=effort, report=None, overruns=[])
        allowed = replace(allowed, resumes=names[0] in self._fitted)
        whole = replace(allowed, effort=self.source.allowance.effort)
        parts = self.plan.parts
        own = {k: whole if k in self.complete else allowed for k in names}
        jobs = (
            partial(
                _timed, parts[k], replace(self.source, allowance=own[k]), k != names[0]
            )
            for k in names
        )
        results = run_in_workers(jobs, self.plan.n_jobs if len(names) > 1 else None)
        for name, (fitted, seconds, overran) in zip(names, results, strict=True):
            self.source.allowance.overruns.extend([name] * overran)
            if fitted:
                self._fitted[name], self._efforts[name] = fitted, own[name].effort
                self._seconds[name] = seconds
            if report := self.source.allowance.report:
                done = sum(self._efforts.values()) / self.source.allowance.effort
                report((done / len(parts)) ** 0.5)


def _timed(
    part: Part, source: Source, is_optional: bool
) -> tuple[Fitted | None, float, bool]:
    """Return a fitted part, its seconds, and whether it ran out of time."""
    if is_optional and source.allowance.seconds_left() <= 0:
        return None, 0.0, True
    start = time.time()
    return part.fit(source, False), time.time() - start, bool(source.allowance.overruns)
