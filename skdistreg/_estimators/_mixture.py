"""The estimators that forecast mixtures of Gaussians."""

from dataclasses import dataclass

from .._checks import MAX_COMPONENTS
from ._declare import count, flag, number, parameter, public
from ._network import NetworkRegressor


@public
@dataclass(kw_only=True, repr=False, eq=False)
class MDNRegressor(NetworkRegressor):
    """Forecast a mixture of Gaussians, trained by maximum likelihood.

    This is the mixture density network of Bishop (1994), with the safeguards of
    Kelen et al. (2025, Appendix C.2). Its density, distribution function and CRPS
    are exact. Several outputs get full covariances.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Bishop (1994). Mixture Density Networks. Technical report, Aston University.

    Kelen, Jung, Kersch and Benczúr (2025). Distribution-free Data Uncertainty for
    Neural Network Regression. ICLR.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import MDNRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = MDNRegressor(max_iter=5, random_state=0).fit(X, y)
    >>> model.predict_dist(X[:3]).pdf(y[:3]).shape
    (3,)
    """

    n_components: int = parameter(
        10, count(high=MAX_COMPONENTS), "Gaussians per member.", fixes_weights=True
    )
    bayesian: bool = parameter(
        False,
        flag,
        """Whether the weights get a mean-field Gaussian posterior, under a N(0, 0.1²)
        prior. A forecast then mixes about 20 samples of the weights.""",
        fixes_weights=True,
    )
    kl_weight: float = parameter(
        1.0,
        number(zero=True),
        """If ``bayesian``, the factor on the divergence from the prior. The batch size
        gives Bayes' rule, and 0 leaves only the noise on the weights.""",
    )
    weight_noise: float = parameter(
        0.002,
        number(),
        """If ``bayesian``, the posterior's standard deviation before training. A larger
        one regularises more, and needs more epochs.""",
        fixes_weights=True,
    )

    _method = "MixtureNetwork"
    _censoring = frozenset({"left", "right", "interval"})


@public
@dataclass(kw_only=True, repr=False, eq=False)
class DeepEnsembleRegressor(NetworkRegressor):
    """Forecast the mixture of one Gaussian from each of several networks.

    This is the deep ensemble of Lakshminarayanan et al. (2017), without adversarial
    training. Up to 16 outputs get full covariances, and more get diagonal ones.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Lakshminarayanan, Pritzel and Blundell (2017). Simple and Scalable Predictive
    Uncertainty Estimation using Deep Ensembles. NeurIPS.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skdistreg import DeepEnsembleRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = DeepEnsembleRegressor(max_iter=5, random_state=0).fit(X, y)
    >>> aleatoric, epistemic = model.predict_dist(X[:3]).variance_components()
    >>> epistemic.shape
    (3,)
    """

    _method = "SingleGaussian"
    _censoring = frozenset({"left", "right", "interval"})
