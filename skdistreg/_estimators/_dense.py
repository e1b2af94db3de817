"""The estimator whose members forecast one point each."""

from collections.abc import Sequence
from dataclasses import dataclass

from ._declare import choice, number, parameter, public
from ._network import NetworkRegressor


@public
@dataclass(kw_only=True, repr=False, eq=False)
class DENSERegressor(NetworkRegressor):
    """Forecast one point from each of several networks that are trained together.

    Training minimises the LCD distance between the predicted and the observed (x, y)
    points, so that members take on different modes and quantiles (Winheim et al.).
    The members' spread is the noise in the data, so ``variance_components`` has no
    meaning here, and ``n_jobs`` no effect.

    For one output each point is smoothed by a narrow Gaussian. With ``calibrate=False``
    the points of two or more members stay bare, as in the paper. No interval then
    covers more than about (n_members - 1) / n_members of the targets.

    ``solver="lbfgs"`` trains on all rows at once, as the paper does, in float64. Its
    cost is quadratic, and it refuses more than 30,000 / (n_members + 1) rows.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Winheim, Amirkhanian, Walker, Hanebeck and Huber. Probabilistic Regression via
    Neural Network Ensembles.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import DENSERegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = DENSERegressor(max_iter=5, random_state=0).fit(X, y)
    >>> model.predict_interval(X[:3]).shape
    (3, 2)
    """

    b_max: float = parameter(
        1.0,
        number(),
        "The largest kernel width in the distance, in standardised units.",
    )
    lcd_form: str = parameter(
        "tapered",
        choice("tapered", "exact", "asymptotic"),
        """See :func:`skdistreg.losses.lcd_distance`. The published form is nearly
        "asymptotic", which needs a ``b_max`` above all distances, such as 100.""",
    )
    x_weight: float = parameter(
        10.0,
        number(),
        """The factor on standardised features inside the distance. Larger values
        compare a row's points with fewer other rows.""",
    )
    solver: str = parameter(
        "adam",
        choice("adam", "soap", "lbfgs"),
        "The first two are as for :class:`CRPSRegressor`; the last is described above.",
    )
    n_members: int = 16
    hidden_layer_sizes: Sequence[int] = (50, 50)
    activation: str = "relu"
    layer_norm: bool = False
    shortcuts: bool = False
    learning_rate: float = 0.01
    weight_decay: float = 0.0

    _method = "Dense"
