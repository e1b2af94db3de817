"""One small forecast of every kind, shared by the property tests."""

from functools import partial

import numpy as np
from scipy import stats

from skdistreg.distributions import Distribution, _internal
from skdistreg.distributions._internal import (
    DEFAULT_SMOOTHING,
    PAPER_SMOOTHING,
    REAL_LINE,
    BackTransformed,
    Block,
    Coupled,
    Curve,
    Draws,
    GaussianMixture,
    Parametric,
    Pool,
    ProbitMap,
    Recalibrated,
    Support,
    Warped,
    combine,
    map_blocks,
)

N_ROWS = 4
SUPPORTS = {
    "real": REAL_LINE,
    "positive": Support(0.0),
    "interval": Support(-1.0, 2.5),
    "integer": Support(integer=True),
    "rating": Support(0, 4, integer=True),
}


def _rows_of(kind, arrays, options, rows):
    return kind(*(np.asarray(array)[rows] for array in arrays), **options)


def lazy(kind, *arrays, row_size=100, **options):
    """Wrap ``kind(*arrays, **options)`` as a picklable Distribution."""
    source = partial(_rows_of, kind, arrays, options)
    return _internal.lazy(source, len(arrays[0]), row_size)


def draws(support=REAL_LINE, outputs=(), smoothing=DEFAULT_SMOOTHING, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(1, 1.5, (N_ROWS, 150, *outputs))
    weights = rng.gamma(4, size=(N_ROWS, 150)) * (np.arange(150) % 10 > 0)
    weights /= weights.sum(axis=1, keepdims=True)
    options = {"members": np.arange(150) % 3, "smoothing": smoothing}
    return lazy(Draws, values, weights, support=support, **options)


def mixture(support=REAL_LINE, outputs=(), full=False, seed=1):
    rng = np.random.default_rng(seed)
    means = rng.normal(1, 1.2, (N_ROWS, 3, *outputs))
    scales = rng.uniform(0.3, 1.0, means.shape)
    if full:
        below = np.tril(rng.normal(0, 0.5, (*means.shape, *outputs)), -1)
        scales = below + scales[..., None] * np.eye(*outputs)
    weights = rng.dirichlet([3, 3, 3], N_ROWS)
    options = {"members": [0, 1, 0], "support": support}
    return lazy(GaussianMixture, weights, means, scales, **options)


def pool(*dists):
    weights = np.arange(1.0, len(dists) + 1)
    return combine(dists, partial(Pool, weights=weights))


def recalibrated(*dists):
    bent = Curve(np.array([-6.0, -1, 0, 2, 6]), np.array([-7.0, -1.2, 0.1, 1.8, 6.5]))
    return map_blocks(pool(*dists), partial(Recalibrated, levels=ProbitMap(bent)))


def _couple(blocks, root):
    return Coupled(blocks[:2], blocks[2] if root is None else root, REAL_LINE)


def coupled(dependence):
    """Join two outputs by the root of a Gaussian copula, or by a forecast's ranks."""
    dists = [mixture(seed=4), draws(seed=5)]
    if isinstance(dependence, Distribution):
        return combine([*dists, dependence], partial(_couple, root=None))
    return combine(dists, partial(_couple, root=dependence))


def transformed(dist, inverse, forward):
    return map_blocks(dist, partial(BackTransformed, inverse=inverse, forward=forward))


def warped(support):
    curve = Curve(np.array([-1.0, 0.5, 2.0, 3.0]), np.array([-0.7, 0.5, 2.2, 3.5]))
    return map_blocks(mixture(), partial(Warped, curve=curve, support=support))


def parametric(family, *parameters):
    arrays = [np.array(values, dtype=float) for values in parameters]
    return _internal.lazy(partial(Parametric, family, arrays, {}), N_ROWS, 100)


def grow(z):
    return 3 * np.expm1(z / 3)


def shrink(y):
    return 3 * np.log1p(y / 3)


class Minimal(Block):
    """A block with only the required methods, to exercise the defaults."""

    def __init__(self, block):
        super().__init__(block.n_rows, block.n_outputs, block.vector)
        self.block, self.support = block, block.support

    def quantile(self, levels):
        return self.block.quantile(levels)

    def cdf(self, y, strict=False):
        return self.block.cdf(y, strict)

    def logpdf(self, y):
        return self.block.logpdf(y)

    def marginal(self, j):
        return Minimal(self.block.marginal(j))


def _scalar_cases():
    """Map names to a forecast and its support."""
    cases = {"minimal": (map_blocks(mixture(), Minimal), REAL_LINE)}
    for name, support in SUPPORTS.items():
        mirrored = Support(-support.upper, -support.lower, support.integer)
        kinds = {
            "draws": draws(support),
            "paper": draws(support, smoothing=PAPER_SMOOTHING),
            "mixture": mixture(support),
            "pooled-draws": pool(draws(support), draws(support, seed=2)),
            "pooled": pool(draws(support), mixture(support), mixture(support, seed=3)),
            "warped": warped(support),
            "recalibrated-draws": recalibrated(draws(support), draws(support, seed=2)),
            "recalibrated": recalibrated(mixture(support), mixture(support, seed=3)),
            "negated-draws": transformed(draws(mirrored), np.negative, np.negative),
            "negated-mixture": transformed(mixture(mirrored), np.negative, np.negative),
        }
        cases |= {f"{kind}-{name}": (dist, support) for kind, dist in kinds.items()}
    positive = SUPPORTS["positive"]
    for kind in (draws, mixture):
        dist = transformed(kind(positive), grow, shrink)
        cases[f"grown-{kind.__name__}"] = dist, positive
    factors, shifts = np.array([0.5, -1.1, 1.0, -0.7]), np.array([1.0, 2.0, -1.0, 0.3])
    values = shifts[:, None] + np.outer(abs(factors), [-1.0, -0.2, 0.4, 1.5])
    quantiles = Distribution.from_quantiles(values, [0.1, 0.3, 0.6, 0.95])
    integer, natural = SUPPORTS["integer"], Support(0, integer=True)
    return cases | {
        "normal": (Distribution.from_normal(shifts, abs(factors)), REAL_LINE),
        "quantiles": (quantiles, REAL_LINE),
        "pooled-quantiles": (pool(quantiles, draws()), REAL_LINE),
        "logistic": (parametric(stats.logistic, shifts, abs(factors) / 2), REAL_LINE),
        "poisson": (parametric(stats.poisson, [0.1, 1, 2.5, 4]), natural),
        "affine-draws": (draws() * factors + shifts, REAL_LINE),
        "affine-mixture": (shifts - mixture() * factors, REAL_LINE),
        "affine-positive": (mixture(positive) * abs(factors) / 3, positive),
        "affine-integer": (mixture(integer) * [1, -1, 1, -1] + [0, 3, -2, 1], integer),
    }


SCALAR = _scalar_cases()
ABOVE = np.array([0.0, -2.0, 1.0, 0.3])  # on point masses, between and below them
CONDITIONED = {
    f"above-{name}": (SCALAR[name][0].given_above(ABOVE), SCALAR[name][1])
    for name in """affine-draws affine-integer grown-mixture mixture-interval poisson
        negated-mixture-integer pooled-draws-integer pooled-quantiles warped-real
        recalibrated-draws-interval""".split()  # noqa: SIM905
}
JOINT = {
    "draws": draws(outputs=(2,)),
    "paper": draws(outputs=(2,), smoothing=PAPER_SMOOTHING),
    "diagonal": mixture(outputs=(2,)),
    "full": mixture(outputs=(2,), full=True),
    "pooled": pool(draws(outputs=(2,)), mixture(outputs=(2,), full=True)),
    "copula": coupled(np.array([[1.0, 0.0], [-0.6, 0.8]])),
    "ranked": coupled(mixture(outputs=(2,), full=True)),
    "affine": mixture(outputs=(2,), full=True) * [[0.8, -0.5]] + [[1, 3]],
    "grown": transformed(mixture(outputs=(2,), full=True), grow, shrink),
}
