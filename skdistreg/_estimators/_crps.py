"""The estimators whose networks turn noise into draws."""

from collections.abc import Sequence
from dataclasses import dataclass

from .._checks import MAX_COMPONENTS, MAX_DRAWS
from ._declare import Auto, auto_or, count, parameter, public, sizes
from ._network import NetworkRegressor
from ._parameters import MonotonicParameters


@dataclass(kw_only=True, repr=False, eq=False)
class _SamplingRegressor(NetworkRegressor, MonotonicParameters):
    _censoring = frozenset({"left", "right"})

    n_draws: int | Auto = parameter(
        "auto",
        auto_or(count(2, MAX_DRAWS)),
        """Noise vectors per row in training. "auto" gives 32 draws over the heads of
        one set, or 16 weighted draws of a single output.""",
    )
    noise_dim: int | Auto = parameter(
        "auto",
        auto_or(count(high=10_000)),
        """The length of a noise vector. "auto" is one per output, up to 32, or 4 for
        a single output.""",
        fixes_weights=True,
    )
    sampler_layer_sizes: Sequence[int] | Auto = parameter(
        "auto",
        auto_or(sizes(1)),
        """The layers after the noise enters. "auto" is (32, 32) for up to four outputs
        and (64, 64) for more, or (32,) for several heads on a single output.""",
        fixes_weights=True,
    )
    n_predict_draws: int | Auto = parameter(
        "auto",
        auto_or(count(2, MAX_DRAWS // 10)),
        """Noise vectors **per member** in a forecast, each of which gives a draw from
        every head. "auto" gives 250 to 1,000 draws in all, from at least 8 vectors.
        The time of a forecast grows in proportion. To get many samples, leave this
        alone and pass ``n_samples`` to :meth:`sample`.""",
    )


@public
@dataclass(kw_only=True, repr=False, eq=False)
class CRPSRegressor(_SamplingRegressor):
    """Forecast equally weighted draws from a network that is fed noise.

    Training minimises the fair estimate of the CRPS, E|X - y| - E|X - X'| / 2 for
    independent draws X and X', or of the energy score when there are several outputs.
    This is Figure 1a of Kelen et al. (2025).

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    n_draws_, noise_dim_, sampler_layer_sizes_, n_predict_draws_
        The values in use.
    {attributes}

    See Also
    --------
    WeightedCRPSRegressor : Draws with learned weights.

    References
    ----------
    Kelen, Jung, Kersch and Benczúr (2025). Distribution-free Data Uncertainty for
    Neural Network Regression. ICLR.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import CRPSRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = CRPSRegressor(max_iter=5, random_state=0).fit(X, y)
    >>> model.sample(X[:3], n_samples=50).shape
    (3, 50)
    """

    _method = "Sampling"


@public
@dataclass(kw_only=True, repr=False, eq=False)
class WeightedCRPSRegressor(_SamplingRegressor):
    """Forecast weighted draws from a network that is fed noise.

    Each noise vector gives a draw and a weight from each of several heads, and
    training minimises their CRPS, E|X - y| - E|X - X'| / 2, or their energy score when
    there are several outputs. These are Figures 1b to 1d of Kelen et al. (2025).

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    n_heads_, n_draws_, noise_dim_, sampler_layer_sizes_, n_predict_draws_
        The values in use.
    {attributes}

    References
    ----------
    Kelen, Jung, Kersch and Benczúr (2025). Distribution-free Data Uncertainty for
    Neural Network Regression. ICLR.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import WeightedCRPSRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = WeightedCRPSRegressor(max_iter=5, random_state=0).fit(X, y)
    >>> model.predict_quantiles(X[:3], [0.05, 0.5, 0.95]).shape
    (3, 3)
    """

    n_heads: int | Auto = parameter(
        "auto",
        auto_or(count(high=MAX_COMPONENTS)),
        'Weighted draws per noise vector. "auto" is 8.',
        fixes_weights=True,
    )
    n_head_layers: int = parameter(
        1,
        count(high=1000),
        "Sets of heads. Each set has a loss of its own, and a forecast pools them.",
        fixes_weights=True,
    )

    _method = "WeightedSampling"
