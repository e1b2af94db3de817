"""The documentation that all network estimators share."""

from dataclasses import fields
from textwrap import indent
from typing import Any, TypeVar

T = TypeVar("T", bound=type)

_PARAMETERS = """\
n_members : int, default={n_members}
    The number of networks in the ensemble.
hidden_layer_sizes : sequence of int, default={hidden_layer_sizes}
    Units in each layer of the trunk, which is evaluated once per row.
activation : {{"gelu", "relu", "silu"}}, default={activation}
    The hidden layers' activation.
layer_norm : bool, default={layer_norm}
    Whether hidden layers are normalised. With ``shortcuts``, those that feed noise to
    several heads never are.
shortcuts : bool, default={shortcuts}
    Whether the trunk has residual connections, and sets the location and scale of
    draws or mixture components directly.
embed_features : bool, default={embed_features}
    Whether numeric columns get learned periodic features and learned gates.
condition_features : bool, default={condition_features}
    Whether columns are scaled robustly, softly clipped and joined by whitened copies
    of near-collinear directions. Otherwise they are only standardised.
backbone : torch.nn.Module, default=None
    Your own trunk, in place of the one described by the parameters above. It maps
    standardised rows (n, d) to features (n, ...). Each member trains a copy.
categorical_features : array-like, "from_dtype" or None, default="from_dtype"
    The categorical columns, as indices, names or a mask. "from_dtype" takes text and
    category columns.
target_bounds : (lower, upper), default=None
    Each is None, a number, or one number per output. No forecast leaves the bounds,
    and point masses on them are learned.
integer_target : bool, default=False
    Whether the target, and so every draw and quantile, is a whole number.
solver : str, default={solver}
    "adam" is AdamW. "soap" is AdamW in the eigenbases of the gradients' covariances,
    which needs far fewer steps.
max_iter : int or "auto", default="auto"
    The most epochs to train for. "auto" follows the number of rows.
batch_size : int or "auto", default="auto"
    The most rows per member in one step. "auto" follows the number of rows.
learning_rate : float, default={learning_rate}
    The rate after warm-up.
learning_rate_schedule : {{"cosine", "constant"}}, default="cosine"
    Whether the rate falls to zero over ``max_iter`` epochs.
weight_decay : float, default={weight_decay}
    Decoupled decay of the weight matrices.
average_weights : bool, default={average_weights}
    Whether to validate and predict with a moving average of the weights.
early_stopping : bool, default=True
    Whether to stop when the held-out loss no longer falls, and restore each member's
    best weights. With fewer than 10 distinct rows none are held out.
validation_fraction : float or "auto", default="auto"
    The share of rows that each member holds out when there is no ``X_val``. Members
    take different rows. "auto" is 0.2 for small tables and less for large ones.
n_iter_no_change : int or "auto", default="auto"
    Epochs without a better held-out loss before a member stops.
calibrate : bool, default=True
    Whether the forecast's spread and smoothing are tuned on the held-out rows.
    Otherwise draws are left as they are and get the CRPS paper's kernel density.
warm_start : bool, default=False
    Whether ``fit`` starts from the fitted weights, and keeps the fitted encoding.
device : str or torch.device, default="auto"
    Where to train. "auto" takes a CUDA GPU if there is one. Forecasts are always
    computed on the CPU, in float64.
n_jobs : int, default=None
    The number of joblib workers to spread the members over.
random_state : int, RandomState, Generator or None, default=None
    Seeds the fit. Global generators are neither read nor changed.
verbose : int, default=0
    Whether to show a progress bar."""

_ATTRIBUTES = """\
n_features_in_, n_outputs_ : int
    The numbers of columns in X and y.
feature_names_in_ : ndarray of shape (n_features,)
    Defined when X has string column names.
is_categorical_ : ndarray of shape (n_features,)
    Which columns were read as categories.
n_iter_ : int
    The epochs run by the last call of ``fit``, or by all calls of ``partial_fit``.
curve_epochs_ : ndarray of shape (n_checks,)
    The epochs after which losses were recorded; all of them if ``max_iter`` or
    ``n_iter_no_change`` is given.
loss_curve_ : ndarray of shape (n_checks, n_members)
    Training losses, on the standardised target. Jointly trained members share one
    column. NaN once a member's worker has stopped.
validation_loss_curve_ : ndarray of shape (n_checks, n_members), or None
    Held-out losses, if any rows were held out.
max_iter_, batch_size_, n_iter_no_change_ : int
    The values in use. The last is None without early stopping.
validation_fraction_ : float
    The share of distinct rows that each member held out.
device_ : str
    Where the model was trained."""


def public(cls: T) -> T:
    """Fill in an estimator's docstring, and give it the name that pickles keep."""
    dataclass: Any = cls
    defaults = {f.name: repr(f.default).replace("'", '"') for f in fields(dataclass)}
    doc = cls.__doc__ or ""
    margin = "    " if "\n    {parameters}" in doc else ""  # Python 3.13 dedents
    for mark, text in [
        ("{parameters}", _PARAMETERS.format(**defaults)),
        ("{attributes}", _ATTRIBUTES),
    ]:
        doc = doc.replace(mark, indent(text, margin).lstrip())
    cls.__doc__, cls.__module__ = doc, "skdistreg"
    return cls
