"""The tasks of whole_job.py with censored targets, beside lifelines' models."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.model_selection import KFold

import skdistreg
from benchmarks.robustness.jobs import Figure, Make, table
from skdistreg._checks import Floats

N_SEEDS = 5


def classical(
    kind: str, X: Floats, time: Floats, event: Floats, entry: Floats | None = None
) -> Callable[[Floats, Floats], Floats]:
    """Return the function that gives rows' chances (n, horizons) of surviving."""
    import lifelines

    def frame(rows: Floats) -> pd.DataFrame:
        return pd.DataFrame((rows - X.mean(0)) / X.std(0)).add_prefix("x")

    data = frame(X).assign(time=time, event=event)
    options = {} if entry is None else {"entry_col": "entry"}
    data = data if entry is None else data.assign(entry=entry)
    model = getattr(lifelines, f"{kind}Fitter")(penalizer=1e-4).fit(
        data, "time", "event", **options
    )
    return lambda rows, at: (
        model.predict_survival_function(frame(rows), times=at).to_numpy().T
    )


def as_target(time: Floats, event: Floats, entry: Floats | None = None) -> np.ndarray:
    return skdistreg.censored_target(time, np.where(event, time, np.inf), entry=entry)


def brier(survival: Floats, horizon: float, time: Floats, event: Floats) -> float:
    """Return the Brier score, weighted by the inverse chance of being followed up."""
    followed = stats.ecdf(stats.CensoredData.right_censored(time, event)).sf
    known = (time > horizon) | event
    weight = known / followed.evaluate(np.minimum(time - 1e-6, horizon))
    return float(np.mean(weight * (survival - (time > horizon)) ** 2))


def survival(
    name: str, outcome: str, columns: str, days: list[int], make: Make
) -> Iterator[Figure]:
    """Five folds; the Brier score at an early and a late time, beside the best peer."""
    frame = table("survival", name)[[*outcome.split(), *columns.split()]].dropna()
    time, status = frame[outcome.split()].to_numpy(float).T
    time, event, X = time.clip(0.5), status == status.max(), frame[columns.split()]
    folds, at = KFold(5, shuffle=True, random_state=0), np.array(days, dtype=float)
    ours = skdistreg.cross_val_predict_dist(
        make(), X, as_target(time, event), cv=folds
    ).sf(at[None])
    numbers = pd.get_dummies(X, drop_first=True).to_numpy(float)
    peers = {
        kind: np.empty_like(ours) for kind in ("CoxPH", "WeibullAFT", "LogNormalAFT")
    }
    for kind, chances in peers.items():
        for train, test in folds.split(X):
            chances[test] = classical(kind, numbers[train], time[train], event[train])(
                numbers[test], at
            )
    for j, day in enumerate(days):
        scores = {kind: brier(c[:, j], day, time, event) for kind, c in peers.items()}
        best = min(scores, key=scores.__getitem__)
        own = brier(ours[:, j], day, time, event)
        yield Figure(
            f"Brier score, day {day}", own, best, scores[best], 0, 1.01 * scores[best]
        )


def simulated_failures(make: Make) -> Iterator[Figure]:
    """3,000 Weibull lifetimes with a bend in their scale, 40% of them censored."""
    rng, n = np.random.default_rng(0), 3000
    X = rng.normal(size=(2 * n, 4))
    scale = np.exp(0.5 * X[:, 0] - 0.4 * np.abs(X[:, 1]))
    life, limit = scale[:n] * rng.weibull(1.8, n), rng.exponential(1.3, n)
    time, event = np.minimum(life, limit), life <= limit
    at = np.quantile(life, [0.1, 0.3, 0.5, 0.7, 0.9])
    truth = np.exp(-((at / scale[n:, None]) ** 1.8))
    ours = make().fit(X[:n], as_target(time, event)).predict_dist(X[n:]).sf(at[None])
    peer = classical("WeibullAFT", X[:n], time, event)(X[n:], at)
    ours, peer = (np.abs(chances - truth).mean() for chances in (ours, peer))
    yield Figure("error of the survival chance", ours, "WeibullAFT", peer, 0, 0.04)


def average_curve(latest_entry: float, limit: float, make: Make) -> Iterator[Figure]:
    """4,000 Weibull lifetimes. The aim allows two standard errors over the seeds."""
    errors, at = [], min(limit, 2.0) * np.array([0.25, 0.5, 0.75, 1.0])
    for seed in range(N_SEEDS):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(4000, 3))
        scale = np.exp(0.4 * X[:, 0] - 0.2 * X[:, 1])
        life, entry = scale * rng.weibull(1.5, 4000), rng.uniform(0, latest_entry, 4000)
        seen = life > entry
        known = (
            np.minimum(life, limit)[seen],
            (life <= limit)[seen],
            entry[seen] if latest_entry else None,
        )
        ours = make().fit(X[seen], as_target(*known)).predict_dist(X).sf(at[None])
        peer = classical("WeibullAFT", X[seen], *known)(X, at)
        truth = np.exp(-((at / scale[:, None]) ** 1.5)).mean(0)
        errors.append([np.abs(c.mean(0) - truth).mean() for c in (ours, peer)])
    (ours, peer), noise = np.mean(errors, axis=0), stats.sem(np.diff(errors).ravel())
    yield Figure(
        "error of the average curve", ours, "WeibullAFT", peer, 0, peer + 2 * noise
    )


TASKS = {
    "rotterdam": partial(
        survival,
        "rotterdam",
        "dtime death",
        "age meno size grade nodes pgr er hormon chemo",
        [730, 3650],
    ),
    "gbsg": partial(
        survival,
        "gbsg",
        "rfstime status",
        "age meno size grade nodes pgr er hormon",
        [365, 1825],
    ),
    "flchain": partial(
        survival, "flchain", "futime death", "age sex kappa lambda mgus", [730, 3650]
    ),
    "veteran": partial(
        survival,
        "veteran",
        "time status",
        "trt celltype karno diagtime age prior",
        [30, 180],
    ),
    "simulated failures": simulated_failures,
    "delayed entry": partial(average_curve, 1.2, 3.0),
    "98% censored": partial(average_curve, 0.0, 0.06),
}
