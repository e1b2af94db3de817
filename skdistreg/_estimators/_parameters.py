"""The parameters that several estimators share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .._checks import MAX_MEMBERS, Seed, check_count
from .._forecast._library import NUMPY
from .._table import Declared
from .._torch import is_device, is_module
from ._declare import (
    Auto,
    Check,
    auto_or,
    checked_later,
    choice,
    count,
    fill_fields,
    flag,
    number,
    parameter,
    sizes,
)

if TYPE_CHECKING:
    import torch

Bounds = tuple[ArrayLike | None, ArrayLike | None]


def _has_backbone(value: object, name: str) -> bool:
    if value is not None and not is_module(value):
        raise ValueError(f"{name} must be a torch.nn.Module or None, got {value!r}.")
    return value is not None


def _is_verbose(value: object, name: str) -> bool:
    switch = isinstance(value, bool | np.bool_)
    return bool(value if switch else check_count(value, name, low=0))


def check_n_jobs(value: object, name: str = "n_jobs") -> int | None:
    """Return joblib's number of workers."""
    if value is not None and (not isinstance(value, Integral) or value == 0):
        raise ValueError(f"{name} must be None or a non-zero integer, got {value!r}.")
    return None if value is None else int(value)


def _check_device(value: object, name: str) -> object:
    if not (isinstance(value, str | int) or is_device(value)):
        raise ValueError(f"{name} must be a string or a torch.device, got {value!r}.")
    return value


def _seconds(value: object, name: str) -> object:
    return None if value is None else number().test(value, name)


def draw_seed(random_state: Seed) -> int:
    """Return the seed of one fit, leaving NumPy's global generator alone."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator) or random_state is None:
        return int(np.random.default_rng(random_state).integers(2**31))
    return check_count(random_state, "random_state", low=0, high=2**32 - 1)


@dataclass(kw_only=True, repr=False, eq=False)
class CommonParameters:
    """The parameters that describe the data and the machine."""

    categorical_features: ArrayLike | str | None = parameter(
        "from_dtype",
        checked_later('array-like, "from_dtype" or None'),
        """The categorical columns, as indices, names or a mask. "from_dtype" takes text
        and category columns.""",
    )
    target_bounds: Bounds | None = parameter(
        None,
        checked_later("(lower, upper)"),
        """Each is None, a number, or one number per output. No forecast leaves the
        bounds, and point masses on them are learned. If a single output piles up on
        its least or largest value, as many zeros do, that counts as a bound unless
        ``calibrate`` is False.""",
    )
    integer_target: bool = parameter(
        False,
        flag,
        "Whether the target, and so every draw and quantile, is a whole number.",
    )
    offset_column: str | int | None = parameter(
        None,
        checked_later("str or int"),
        """The name or position of a column of X, such as yesterday's value or another
        model's prediction. The model forecasts y minus it, and adds it back. Bounds and
        whole numbers refer to y.""",
    )
    exposure_column: str | int | None = parameter(
        None,
        checked_later("str or int"),
        """The name or position of a column of X that the mean is proportional to, such
        as years insured. It must not be negative, and 0 forecasts exactly 0.""",
    )
    validation_split: str = parameter(
        "random",
        choice("random", "last"),
        """Which rows are held out. "last" says that the rows are in time order and that
        later ones will be forecast. The latest then decide stopping, calibration and
        the use of trends, and the model is fitted again on all rows.""",
    )
    device: "str | torch.device" = parameter(
        "auto",
        Check("str or torch.device", _check_device),
        """Where to train. "auto" takes a CUDA GPU if torch can drive it. Forecasts
        are computed on the CPU.""",
    )
    n_jobs: int | None = parameter(
        None,
        Check("int", check_n_jobs),
        """The number of joblib workers to spread the training over, and of threads that
        share the rows of a large forecast.""",
    )
    random_state: Seed = parameter(
        None,
        checked_later("int, RandomState, Generator or None"),
        "Seeds the fit. Global generators are neither read nor changed.",
    )
    verbose: int = parameter(
        0, Check("int", _is_verbose), "Whether to show a progress bar."
    )

    def __skdistreg_declared__(self) -> Declared:
        """Return what the parameters say about the data."""
        return fill_fields(Declared, vars(self))


@dataclass(kw_only=True, repr=False, eq=False)
class MonotonicParameters(CommonParameters):
    """The parameters of every estimator that can obey a monotonic constraint."""

    monotonic_cst: ArrayLike | Mapping[str, int] | None = parameter(
        None,
        checked_later("array-like of shape (n_features,) or dict"),
        """For each column, 1 if the mean and every quantile must rise with it, -1 if
        they must fall, and otherwise 0. A dict gives these by name. The constraint
        holds beyond the training range too, but not between a value and a gap.""",
    )


@dataclass(kw_only=True, repr=False, eq=False)
class TimedParameters(CommonParameters):
    """The parameters of every estimator that can keep to a time limit."""

    max_time: float | None = parameter(
        None,
        Check("float", _seconds),
        """Seconds after which ``fit`` returns its best model so far, calibrated, and
        warns that it was cut short. They count from when the table has been read and
        encoded. A fit that nears its limit is not repeatable.""",
    )


@dataclass(kw_only=True, repr=False, eq=False)
class MethodParameters(CommonParameters):
    """The parameters of every estimator that fits a single method."""

    calibrate: bool = parameter(
        True,
        flag,
        """Whether the method builds on an additive model, may learn a skewed target on
        a log scale, and has its spread, tails, total and masses corrected by held-out
        rows. Otherwise draws are left as they are and get the CRPS paper's kernel
        density.""",
    )


@dataclass(kw_only=True, repr=False, eq=False)
class NetworkParameters(MethodParameters, TimedParameters):
    """The parameters of every network, and of its training."""

    n_members: int = parameter(
        5,
        count(high=MAX_MEMBERS),
        "The number of networks in the ensemble.",
        fixes_weights=True,
    )
    hidden_layer_sizes: Sequence[int] | Auto = parameter(
        "auto",
        auto_or(sizes(0)),
        """Units in each layer of the trunk, which is evaluated once per row. "auto" is
        three layers of 64, and of up to 128 for a large table.""",
        fixes_weights=True,
    )
    activation: str = parameter(
        "gelu",
        choice(*NUMPY.activations),
        "The hidden layers' activation.",
        fixes_weights=True,
    )
    layer_norm: bool = parameter(
        True,
        flag,
        """Whether hidden layers are normalised. With ``shortcuts``, those that feed
        noise to several heads never are.""",
        fixes_weights=True,
    )
    shortcuts: bool = parameter(
        True,
        flag,
        """Whether the trunk has residual connections, and sets the location and scale
        of draws or mixture components directly.""",
        fixes_weights=True,
    )
    embed_features: bool = parameter(
        True,
        flag,
        "Whether numeric columns get learned periodic features and learned gates.",
        fixes_weights=True,
    )
    condition_features: bool = parameter(
        True,
        flag,
        """Whether columns are scaled robustly, softly clipped and joined by whitened
        copies of near-collinear directions. Otherwise they are only standardised.""",
        fixes_weights=True,
    )
    dropout: float = parameter(
        0.0,
        number(zero=True, below=1),
        """The share of the trunk's units that are silenced at random, or of a
        ``backbone``'s outputs. It stays on in forecasts (MC dropout), which mix about
        20 fixed masks over all members and take that much longer.""",
        fixes_weights=True,
    )
    backbone: "torch.nn.Module | None" = parameter(
        None,
        Check("torch.nn.Module", _has_backbone),
        """Your own trunk, in place of the one described by the parameters above. It
        maps rows (n, ...) to features (n, ...), so X may have more than two axes. Each
        member trains a copy.""",
        fixes_weights=True,
    )
    scale_inputs: bool | Auto = parameter(
        "auto",
        auto_or(flag),
        """Whether a ``backbone`` gets standardised columns. "auto" does not if it has
        frozen weights, or if X has more than two axes.""",
    )
    solver: str = parameter(
        "soap",
        choice("soap", "adam"),
        """The optimiser. "adam" is AdamW. "soap" is AdamW in the eigenbases of the
        gradients' covariances, which needs far fewer steps.""",
    )
    max_iter: int | Auto = parameter(
        "auto",
        auto_or(count()),
        'The most epochs to train for. "auto" follows the number of rows.',
    )
    batch_size: int | Auto = parameter(
        "auto",
        auto_or(count()),
        'The most rows per member in one step. "auto" follows the number of rows.',
    )
    learning_rate: float = parameter(5e-3, number(), "The rate after warm-up.")
    learning_rate_schedule: str = parameter(
        "cosine",
        choice("cosine", "constant"),
        "Whether the rate falls to zero over ``max_iter`` epochs.",
    )
    weight_decay: float = parameter(
        0.1, number(zero=True), "Decoupled decay of the weight matrices."
    )
    average_weights: bool = parameter(
        True,
        flag,
        "Whether to validate and predict with a moving average of the weights.",
    )
    early_stopping: bool = parameter(
        True,
        flag,
        """Whether to stop when the held-out loss no longer falls, and restore each
        member's best weights. With fewer than 10 rows none are held out.""",
    )
    validation_fraction: float | Auto = parameter(
        "auto",
        auto_or(number(below=1)),
        """The share of rows that each member holds out when there is no ``X_val``.
        Members take different rows. "auto" is 0.2 for small tables and less for large
        ones.""",
    )
    n_iter_no_change: int | Auto = parameter(
        "auto",
        auto_or(count()),
        """Epochs without a better held-out loss before a member stops. "auto" is a
        quarter of ``max_iter``, and less for a member that has begun to overfit.""",
    )
    warm_start: bool = parameter(
        False,
        flag,
        "Whether ``fit`` starts from the fitted weights, and keeps their encoding.",
    )
