"""The networks' forward passes, which torch runs to train and NumPy to forecast.

Arrays begin with an axis of M members, and then one of B rows. The modules of
`skdistreg.nn` document the results.
"""

import math
from collections.abc import Sequence

from ._library import Array, Layer, Library

_LIMIT = 15.0  # of logits and softplus inputs, which otherwise drift without end
LEAST_SQUARE = 1e-4  # of a distance between codes, whose root then has a slope


def embed(
    lib: Library,
    x: Array,
    n_numbers: int,
    gate: Array | None,
    waves: Sequence[Array],
    tables: Sequence[Array],
) -> Array:
    """Return the gated numbers, their cosines and the categories' vectors.

    ``waves`` are the cosines' frequency, phase, amplitude and strength, if any.
    """
    parts = [x[..., :n_numbers]]
    if gate is not None:
        # Among many columns, gates must close before the weights fit noise. Together
        # they pass no more than ten columns.
        shares = lib.xp.exp(lib.log_softmax(gate * min(0.4 * n_numbers, 60.0)))
        gate = lib.xp.sqrt(shares * min(n_numbers, 10) + 1e-12)
        parts[0] = parts[0] * gate
    if waves:
        frequency, phase, amplitude, gain = waves
        continuous = slice(frequency.shape[-1])
        cosines = lib.xp.cos(x[:, :, None, continuous] * frequency + phase)
        if gate is not None:
            gain = gate[:, :, None, continuous] * gain
        parts.append((cosines * (amplitude * gain)).reshape(*cosines.shape[:2], -1))
    parts += [lib.look_up(t, x[..., j]) for j, t in enumerate(tables, n_numbers)]
    return lib.xp.concatenate(parts, axis=-1) if len(parts) > 1 else parts[0]


def activate(lib: Library, x: Array, activation: str, layer_norm: bool) -> Array:
    """Normalise the last axis if asked, and apply the named activation."""
    if layer_norm and x.shape[-1] > 2:  # fewer units would keep only a sign
        x = lib.normalise(x)
    return lib.activations[activation](x)


def hidden(
    lib: Library,
    x: Array,
    layers: Sequence[Layer],
    activation: str,
    layer_norm: bool,
    residual: bool,
) -> Array:
    """Return the last activations of some linear layers."""
    for depth, layer in enumerate(layers):
        out = activate(lib, layer(x), activation, layer_norm)
        x = x + out if residual and depth and out.shape == x.shape else out
    return x


def prior_shift(lib: Library, prior: Array, share: Array, trusted: bool) -> Array:
    """Return a learned share of a prior forecast, or all of one that is trusted.

    The share moves three times as fast as a bias. What lies beyond three standard
    units is always added in full.
    """
    return prior - (1 - 3 * share) * (not trusted) * lib.clip(prior, -3.0, 3.0)


def draw(
    lib: Library,
    by_row: Array,
    by_noise: Array,
    layers: Sequence[Layer],
    activation: str,
    layer_norm: bool,
    shape: Sequence[int],
    weighted: bool,
) -> tuple[Array, Array | None]:
    """Return the draws and weights of every row with every noise vector.

    The first layer is the sum of ``by_row`` and ``by_noise``. Further columns of
    ``by_row`` shift and scale the draws. The last of the ``layers`` gives the ``shape``
    (sets, outputs + weighted, heads).
    """
    rows, width, k = by_row.shape[:2], by_noise.shape[-1], shape[1] - weighted
    sizes = [width, k, k] if by_row.shape[-1] > width else [width]
    units, *direct = lib.split(by_row[:, :, None], sizes, -1)
    units = activate(lib, units + by_noise[:, None], activation, layer_norm)
    units = hidden(lib, units, layers[:-1], activation, layer_norm, False)
    draws, weights = layers[-1](units).reshape(*rows, -1, *shape), None
    if weighted:
        draws, logits = lib.split(draws, [k, 1], -2)
        weights = lib.xp.exp(lib.clip(logits, -_LIMIT, _LIMIT))
        weights = weights / weights.mean(5 if shape[2] > 1 else 2, keepdims=True)
        weights = weights.squeeze(4).swapaxes(2, 3)
    if direct:
        location, scale = (part.reshape(*rows, 1, 1, k, 1) for part in direct)
        draws = location + lib.softplus(scale) * draws
    return draws.swapaxes(2, 3).swapaxes(4, 5), weights


def mixture_parts(c: int, k: int, full: bool, location_scale: bool) -> list[int]:
    """Return the numbers of logits, means, scales, correlations, shifts, stretches."""
    shared = k if location_scale and c > 1 else 0
    return [c, c * k, c * k, c * math.comb(k, 2) * full, shared, shared]


def mixture(lib: Library, out: Array, parts: list[int]) -> tuple[Array, Array, Array]:
    """Return the log weights, means and scales that a layer's output stands for."""
    logits, means, scales, below, shift, stretch = lib.split(out, parts, -1)
    shape = *logits.shape, -1
    means, scales = means.reshape(shape), scales.reshape(shape)
    if shift.shape[-1]:
        stretch = stretch[..., None, :]
        means = shift[..., None, :] + lib.softplus(stretch) * means
        scales = scales + stretch
    scales = lib.softplus(lib.clip(scales, -_LIMIT, math.inf))
    if below.shape[-1]:
        # Unit triangular times the scales, so correlations are free of units.
        unit = lib.unit_triangle(below.reshape(shape), scales.shape[-1])
        scales = scales[..., None] * unit
    return lib.log_softmax(lib.clip(logits, -_LIMIT, _LIMIT)), means, scales


def codes(lib: Library, out: Array, log_scale: Array) -> Array:
    """Scale a layer's output by a factor that adapts faster than the weights do."""
    return out * lib.xp.exp(3 * log_scale)


def distance_factor(lib: Library, codes: Array, least: float | None = None) -> Array:
    """Return one of two factors whose product is the squared distances of codes.

    The queries' factor is that with ``least``, which is added to every square.
    """
    norms = (codes * codes).sum(-1, keepdims=True)
    ones = lib.xp.ones_like(norms)
    if least is None:
        return lib.xp.concatenate([codes, ones, norms], axis=-1).swapaxes(-1, -2)
    return lib.xp.concatenate([-2 * codes, norms + least, ones], axis=-1)
