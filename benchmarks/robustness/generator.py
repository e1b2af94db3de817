"""Draw a table from ingredients at random, so that each seed gives an unseen task."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.common.broad import Task
from skdistreg import censored_target
from skdistreg._checks import Floats

N_TEST = 500


@dataclass
class Draft:
    """A table in the making: n training rows, and then the test rows.

    ``signal`` is the target's location before it gets its link and its noise.
    """

    rng: np.random.Generator
    n: int
    columns: dict[str, Any] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    given: dict[str, Any] = field(default_factory=dict)
    used: list[str] = field(default_factory=list)
    signal: Any = 0.0

    @property
    def size(self) -> int:
        return self.n + N_TEST

    def sometimes(self, ingredient: str, chance: float) -> bool:
        """Decide whether to use an ingredient, and note it if so."""
        if chosen := bool(self.rng.random() < chance):
            self.used.append(ingredient)
        return chosen

    def one_of(self, **chances: float) -> str:
        """Choose among ingredients, and note the choice."""
        shares = np.array(list(chances.values()))
        chosen = str(self.rng.choice(list(chances), p=shares / shares.sum()))
        self.used.append(chosen.replace("_", " "))
        return chosen

    def log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))


def generate(seed: int) -> Task:
    """Return the task of a seed, which its description spells out."""
    rng = np.random.default_rng([seed, 2026])
    draft = Draft(rng, round(np.exp(rng.uniform(np.log(15), np.log(1500)))))
    if draft.sometimes("categories only", 0.12):
        _add_cells(draft)
    else:
        _add_numbers(draft)
        _add_categories(draft)
        if draft.n >= 60 and draft.sometimes("time", 0.3):
            _add_time(draft)
        elif draft.n >= 60 and draft.sometimes("groups", 0.12):
            _add_groups(draft)
        elif draft.sometimes("serial number", 0.15):
            draft.columns["serial"] = np.arange(draft.size)
    y = _draw_target(draft)
    X, n = pd.DataFrame(draft.columns), draft.n
    given = _with_slips(draft, {"X": X[:n], "y": y[:n]} | draft.given)
    description = ", ".join(draft.used)
    return Task(X[:n], y[:n], X[n:], y[n:], draft.params, given, description)


def _add_numbers(draft: Draft) -> None:
    rng, width = draft.rng, round(draft.log_uniform(1, min(20, draft.n / 4)))
    z = rng.normal(size=(draft.size, width))
    z[:, 1:] += rng.uniform(0, 1) * z[:, :1]
    if draft.sometimes("rows beyond", 0.15):  # a third of the test rows, in one column
        beyond = draft.n + np.arange(N_TEST // 3)
        z[beyond, 0] = z[: draft.n, 0].max() + rng.uniform(0, 1.5, len(beyond))
    x = z.copy()
    if "rows beyond" not in draft.used and draft.sometimes("long tails", 0.3):
        x[:, ::2] = np.exp(rng.uniform(0.7, 1.5) * z[:, ::2])
    kind = draft.one_of(
        lines=4, curves=3, interactions=2, products=1, boxes=1, no_signal=1
    )
    slopes = rng.normal(size=width) * (np.arange(width) < rng.integers(1, 6))
    slopes /= np.linalg.norm(slopes)
    if kind == "lines":
        draft.signal = (x - x.mean(0)) / x.std(0) @ slopes
    elif kind == "curves":
        waves = np.sin(z * rng.uniform(0.5, 2.5, width) + rng.uniform(0, 6, width))
        draft.signal = (waves + 0.3 * np.abs(z)) @ slopes
    elif kind == "interactions":
        draft.signal = 0.6 * (z * (1 + np.tanh(2 * np.roll(z, -1, axis=1)))) @ slopes
    elif kind == "products":
        draft.signal = np.tanh(z * np.roll(z, -1, axis=1)) @ slopes
    elif kind == "boxes":
        is_high = z > rng.normal(size=width) / 2
        draft.signal = 2.0 * (is_high ^ np.roll(z > 0, -1, axis=1)) @ slopes
        draft.signal -= draft.signal.mean()
    else:
        draft.signal = np.zeros(draft.size)
    x = x * 10 ** rng.uniform(-2, 4, width) + rng.choice([0, 0, 100], width)
    if draft.sometimes("gaps", 0.25):
        x[rng.random(x.shape) < rng.uniform(0.02, 0.25)] = np.nan
    draft.columns |= {f"x{j}": column for j, column in enumerate(x.T)}


def _add_cells(draft: Draft) -> None:
    """Add two or three categories, of which the first two may interact."""
    rng = draft.rng
    sizes = rng.integers(2, 7, rng.integers(2, 4))
    codes = [rng.integers(size, size=draft.size) for size in sizes]
    for j, (own, size) in enumerate(zip(codes, sizes, strict=True)):
        draft.columns[f"class{j}"] = [f"level{code}" for code in own]
        draft.signal = draft.signal + 0.6 * rng.normal(size=size)[own]
    if draft.sometimes("interactions", 0.5):
        draft.signal = draft.signal + 0.6 * rng.normal(size=sizes[:2])[*codes[:2]]


def _add_categories(draft: Draft) -> None:
    rng = draft.rng

    def add(name: str, codes: np.ndarray) -> None:
        draft.columns[name] = [f"{name}{code}" for code in codes]
        effects = rng.normal(size=codes.max() + 1) * rng.choice([0, 0.5, 1])
        draft.signal = draft.signal + effects[codes]

    if draft.sometimes("few levels", 0.45):
        add("kind", rng.integers(rng.integers(2, 7), size=draft.size))
    if draft.n >= 60 and draft.sometimes("many levels", 0.3):
        n_levels = round(draft.n / draft.log_uniform(2, 15)) + 8
        shares = rng.dirichlet(np.ones(n_levels))
        codes = rng.choice(n_levels, draft.size, p=shares)
        if draft.sometimes("new levels", 0.4):
            is_new = (np.arange(draft.size) >= draft.n) & (rng.random(draft.size) < 0.4)
            codes = np.where(
                is_new, n_levels + rng.integers(200, size=draft.size), codes
            )
        add("shop", codes)
    if draft.n >= 150 and draft.sometimes("words", 0.15):
        n_words = rng.integers(15, 90)
        letters = rng.choice(list("abcdefghiklmnoprstuv"), (n_words, 6))
        words = np.array(["".join(word) for word in letters])
        picks = rng.random((draft.size, n_words)).argsort(1)[:, : rng.integers(3, 7)]
        draft.columns["words"] = [" ".join(row) for row in words[picks]]
        draft.signal = draft.signal + 0.4 * rng.normal(size=n_words)[picks].sum(1)


def _add_time(draft: Draft) -> None:
    """Put the rows in time order. The test rows fall in the next tenth of the time."""
    rng, n = draft.rng, draft.n
    n_series = int(rng.integers(2, 7)) if draft.sometimes("panel", 0.3) else 1
    n_days = -(-n // n_series)
    ahead = np.sort(rng.integers(max(n_days // 10, 7), size=N_TEST))
    day = np.r_[np.arange(n) // n_series, n_days + ahead]
    draft.columns["date"] = pd.Timestamp("2019") + pd.to_timedelta(
        day + rng.integers(1000), "D"
    )
    if n_series > 1:
        series = np.arange(draft.size) % n_series
        draft.columns["series"] = [f"series{code}" for code in series]
        draft.signal = draft.signal + rng.normal(size=n_series)[series]
    if draft.sometimes("trend", 0.5):
        draft.signal = draft.signal + 2 * rng.normal() * (day / n_days - 0.5)
    if draft.sometimes("step", 0.3):
        after = day > rng.uniform(0.3, 0.92) * n_days
        draft.signal = draft.signal + rng.choice([-1, 1]) * rng.uniform(1, 3) * after
    if draft.sometimes("cycles", 0.5):
        yearly = np.sin(2 * np.pi * day / 365.25 + rng.uniform(0, 6)) * (n_days > 700)
        draft.signal = draft.signal + 0.6 * rng.normal(size=7)[day % 7] + yearly
    draft.params["validation_split"] = "last"


def _add_groups(draft: Draft) -> None:
    """Give rows a site that two columns identify. The test rows are of new sites."""
    rng, n_sites = draft.rng, max(15, draft.n // int(draft.rng.integers(4, 25)))
    site = np.r_[rng.integers(n_sites, size=draft.n), n_sites + np.arange(N_TEST)]
    traits = rng.normal(size=(n_sites + N_TEST, 3))[site]
    draft.columns |= {"latitude": traits[:, 0], "longitude": traits[:, 1]}
    draft.signal = draft.signal + 0.3 * traits[:, 0] + 0.7 * traits[:, 2]
    draft.given["groups"] = site[: draft.n]


def _draw_target(draft: Draft) -> Floats:
    rng, size, signal = draft.rng, draft.size, draft.signal
    kind = draft.one_of(
        symmetric=7,
        skewed=4,
        counts=3,
        zeros=2.5,
        bounds=2,
        no_noise=1.5,
        shares=1.5,
        yes_or_no=1.5,
    )
    noise, declared = draft.log_uniform(0.1, 1.2), rng.random() < 0.6
    logs = 0.6 * np.clip(signal, -5, 5)
    if kind in ("symmetric", "no_noise"):
        heavy = kind == "symmetric" and draft.sometimes("heavy noise", 0.3)
        errors = rng.standard_t(3, size) if heavy else rng.normal(size=size)
        if kind == "symmetric" and draft.sometimes("uneven noise", 0.3):
            errors *= np.exp(0.7 * np.tanh(signal))
        y = signal + (kind == "symmetric") * noise * errors
        return (y + rng.choice([0, 20])) * 10 ** rng.uniform(-2, 4)
    if kind == "bounds":
        draft.params |= {"target_bounds": (0, 100)} if declared else {}
        return np.clip(50 + 25 * (signal + noise * rng.normal(size=size)), 0, 100)
    if kind == "shares":  # whose bounds no target touches
        draft.params |= {"target_bounds": (0, 1)} if declared else {}
        mean, precision = expit(2 * logs).clip(0.02, 0.98), 10 / noise
        return rng.beta(precision * mean, precision * (1 - mean)).clip(1e-6, 1 - 1e-6)
    if kind == "yes_or_no":
        params = {"target_bounds": (0, 1), "integer_target": True}
        draft.params |= params if declared else {}
        return (rng.random(size) < expit(2 * logs)).astype(float)
    draft.params |= {"target_bounds": (0, None)} if declared else {}
    if kind == "skewed":
        return _skewed(draft, np.exp(logs + noise * rng.normal(size=size)))
    if draft.sometimes("exposure", 0.4):
        exposure = np.exp(rng.uniform(-rng.uniform(1, 4), 0.5, size))
        draft.columns["years"], draft.params["exposure_column"] = exposure, "years"
        logs = logs + np.log(exposure)
    if kind == "counts":
        draft.params |= {"integer_target": True} if declared else {}
        mean = draft.log_uniform(max(0.2, 20 / draft.n), 200) * np.exp(logs)
        shape = draft.log_uniform(1, 300)
        return rng.poisson(mean * rng.gamma(shape, 1 / shape, size)).astype(float)
    n_claims = rng.poisson(
        draft.log_uniform(max(0.08, 15 / draft.n), 1.5) * np.exp(logs)
    )
    return 500 * rng.gamma(n_claims * (0.5 + 4 * expit(-3 * noise)))


def _skewed(draft: Draft, y: Floats) -> Floats:
    y, n = y * 10 ** draft.rng.uniform(-1, 4), draft.n
    if n >= 60 and "time" not in draft.used and draft.sometimes("censoring", 0.3):
        limit = 2 * draft.rng.permutation(y[:n])
        lower = np.minimum(y[:n], limit)
        draft.given["y"] = censored_target(
            lower, np.where(y[:n] > limit, np.inf, lower)
        )
    return y


def _with_slips(draft: Draft, given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of ``fit``, perhaps with weights or a user's slip."""
    rng, n = draft.rng, draft.n
    if draft.sometimes("weights", 0.15):
        whole = rng.integers(1, 5, n) * rng.choice([1, 100])
        given["sample_weight"] = rng.gamma(3, size=n) if rng.random() < 0.5 else whole
    is_bounded = {"bounds", "shares", "yes or no"}.intersection(draft.used)
    is_plain = "y" not in draft.given and not is_bounded
    if is_plain and n >= 100 and draft.sometimes("sentinel target", 0.06):
        given["y"] = given["y"].copy()
        given["y"][rng.integers(n)] = (
            10 ** np.ceil(np.log10(given["y"].max() + 1) + 4) - 1
        )
    elif "x0" in draft.columns and draft.sometimes("sentinel feature", 0.06):
        given["X"] = given["X"].copy()
        given["X"].loc[rng.integers(n), "x0"] = -99_999_999
    elif draft.sometimes("doubled rows", 0.06):
        rows = np.repeat(np.arange(n), 2)
        given = {k: getattr(v, "iloc", v)[rows] for k, v in given.items()}
    return given
