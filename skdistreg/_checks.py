"""Checks of user input that several modules share, and the package's size limits."""

import reprlib
from datetime import date, timedelta
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Seed = int | np.random.RandomState | np.random.Generator | None

# Requests past these sizes are refused before anything is allocated.
MAX_DRAWS = 1_000_000  # per row
MAX_OUTPUTS = 100_000
MAX_COMPONENTS = 10_000
MAX_MEMBERS = 1_000
MAX_WEIGHTS = 2**28  # of one layer, over all members
MAX_ELEMENTS = 2**31  # of one array: an answer, or the draws of a training step

FEW_OUTPUTS = 10  # each of which may have a guide, and a map of its levels
MANY_OUTPUTS = 1000  # beyond which no covariance is estimated

_NOT_NUMBERS = str, bytes, date, timedelta, np.datetime64, np.timedelta64, np.void


def check_count(
    value: object, name: str, *, low: int = 1, high: int | None = None
) -> int:
    """Return ``value`` as an int in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < low:
        raise ValueError(f"{name} must be an integer of at least {low}, got {value!r}.")
    if high is not None and int(value) > high:
        raise ValueError(f"{name}={value} is above the limit of {high:,}.")
    return int(value)


def is_missing(value: object) -> bool:
    """Tell whether a cell is None, NaN or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def read_array(values: object, name: str) -> NDArray:
    """Return an array of any type, unless converting it would hide missing values."""
    if sparse.issparse(values):
        raise ValueError(f"{name} must be dense, got a sparse matrix.")
    parts = values if isinstance(values, list | tuple) else [values]
    has_masks = any(issubclass(kind, np.ma.MaskedArray) for kind in {*map(type, parts)})
    if has_masks and any(map(np.ma.is_masked, parts)):
        raise ValueError(f"{name} contains masked values.")
    try:
        return np.asarray(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from error


def check_finite(values: ArrayLike, name: str, gaps: bool = False) -> Floats:
    """Return ``values`` as a float64 array without infinity, or NaN unless ``gaps``."""
    array = read_array(values, name)
    if array.dtype.kind in "mM" and np.isnat(array).any():
        raise ValueError(f"{name} contains missing values (NaT).")
    try:
        if np.iscomplexobj(array):
            raise ValueError("Complex data not supported")
        if array.dtype == object:
            array = np.where(np.vectorize(is_missing, [bool])(array), np.nan, array)
        array = np.asarray(array, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}.") from error
    known = array[~np.isnan(array)] if gaps else array
    if known.size and not (np.isfinite(known.min()) and np.isfinite(known.max())):
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def read_target(y: object, name: str = "y", gaps: bool = False) -> NDArray[np.floating]:
    """Return targets of any shape as finite floats: the one way in for all targets.

    float32 stays float32, so that a caller can compare it with a bound in its own
    precision. Everything else becomes float64. With ``gaps``, a 2-D y may hold NaN for
    an output that was not observed.
    """
    if y is None:
        raise ValueError(
            f"This call requires {name} to be passed, but the target {name} is None."
        )
    array = read_array(y, name)
    if array.dtype.names:
        raise ValueError(
            f"{name} is a censored target, or another structured array, but exact "
            "values are needed here. Censored targets can be learned by "
            "DistributionalRegressor, MDNRegressor and the sampling networks, and "
            "judged by nll_scorer, score_nll, logpdf and pit."
        )
    kinds = {*map(type, array.flat)} if array.dtype == object else {array.dtype.type}
    if any(issubclass(kind, _NOT_NUMBERS) for kind in kinds):
        raise ValueError(
            f"{name} must hold real numbers, not text, dates or durations."
        )
    checked = check_finite(array, name, gaps and array.ndim == 2)
    return array if array.dtype == np.float32 else checked


def read_target64(y: object, name: str = "y", gaps: bool = False) -> Floats:
    """Return `read_target` of y, in float64."""
    return np.asarray(read_target(y, name, gaps), dtype=np.float64)


def check_levels(levels: ArrayLike, name: str) -> Floats:
    """Return a probability, or a 1-D list of them, as an array."""
    try:
        array = np.asarray(levels, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        array = np.array(np.nan)
    if array.ndim > 1 or array.size == 0 or not np.all((array >= 0) & (array <= 1)):
        percent = np.any(array > 1) and np.all((array >= 0) & (array <= 100))
        raise ValueError(
            f"{name} must be a number or a 1-D list of numbers in the range [0, 1], "
            f"got {reprlib.repr(levels)}.{' For 90%, pass 0.9.' * bool(percent)}"
        )
    return array


def check_sample_weight(
    sample_weight: ArrayLike | None, n_rows: int, name: str = "sample_weight"
) -> Floats:
    """Return one non-negative weight per row, ones by default."""
    if sample_weight is None:
        return np.ones(n_rows)
    weight = check_finite(sample_weight, name)
    if weight.ndim == 0:
        weight = np.full(n_rows, weight)
    if weight.shape != (n_rows,):
        raise ValueError(f"{name} must have shape ({n_rows},), got {weight.shape}.")
    if np.any(weight < 0):
        raise ValueError(f"{name} must not be negative.")
    if not np.any(weight):
        raise ValueError(f"{name} needs at least one weight that is not zero.")
    return weight


def observed_weights(sample_weight: ArrayLike | None, observed: NDArray) -> Floats:
    """Return the rows' weights in each column of a mask (n, k), and 0 outside it."""
    weight = check_sample_weight(sample_weight, len(observed))[:, None] * observed
    if not weight.any():
        raise ValueError("There is nothing to score: too many of the targets are NaN.")
    return weight


def check_draw_weights(weights: ArrayLike) -> Floats:
    """Return the weights of draws as probabilities along the last axis."""
    shares = check_finite(weights, "weights")
    if shares.min() < 0:
        raise ValueError("weights must not be negative.")
    largest = shares.max(axis=-1, keepdims=True)
    if not largest.all():
        raise ValueError("weights must not be all zero in any row.")
    shares = shares / largest  # so that the sum cannot overflow
    shares /= shares.sum(axis=-1, keepdims=True)
    return shares


def check_fair(fair: bool) -> bool:
    """Return ``fair`` as a bool, which the scores use as the number 0 or 1."""
    if fair not in (True, False):
        raise ValueError(f"fair must be True or False, got {fair!r}.")
    return bool(fair)


def check_generator(random_state: Seed) -> np.random.Generator:
    """Return the generator that a ``random_state`` stands for."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1, size=4))
    if isinstance(random_state, Integral):
        seed = check_count(random_state, "random_state", low=0)
        # A stream of our own is independent of data simulated from the same seed.
        return np.random.default_rng(seed).spawn(1)[0]
    if not isinstance(random_state, np.random.Generator | None):
        raise ValueError(
            "random_state must be None, an integer, a RandomState or a Generator, "
            f"got {random_state!r}."
        )
    return np.random.default_rng(random_state)
