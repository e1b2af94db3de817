"""A proper score of draws for targets that are censored."""

from torch import Tensor

from ._crps import crps
from ._rows import align


def censored_crps(
    samples: Tensor,
    y: Tensor,
    weights: Tensor | None = None,
    *,
    lower: Tensor | None = None,
    upper: Tensor | None = None,
    fair: bool = True,
) -> Tensor:
    r"""CRPS of draws that are censored at the same limits as the target was.

    .. math::

        \int_{\text{lower}}^{\text{upper}} (F(t) - 1\{y \le t\})^2 \, dt

    The score is proper if the limits do not depend on the target, given the features.
    So **every row needs its limits**, also one whose target was seen exactly: the end
    of that patient's follow-up, say, and not the time of the event. Where they are not
    known, draw them from their distribution, as the estimators do.

    Parameters
    ----------
    samples : Tensor of shape (..., m)
        Draws from each row's forecast of the uncensored target.
    y : Tensor of shape (...)
        Observed targets. A censored one equals its limit.
    weights : Tensor of shape (..., m), default=None
        As for :func:`crps`.
    lower, upper : Tensor of shape (...), default=None
        The limits below and above which each target could not have been seen. They may
        be infinite.
    fair : bool, default=True
        As for :func:`crps`.

    Returns
    -------
    Tensor of shape (...)
        The score of each row; lower is better.

    References
    ----------
    - T. Gneiting and R. Ranjan, "Comparing density forecasts using threshold- and
      quantile-weighted scoring rules", Journal of Business and Economic Statistics 29,
      2011.
    - Jonkers, Van Wallendael, Duchateau and Van Hoecke, arXiv 2606.06393, 2026, who
      censor the forecast as the data were censored.

    Examples
    --------
    >>> import torch
    >>> from skdistreg.losses import censored_crps
    >>> draws, follow_up = torch.tensor([[1.0, 5.0, 9.0, 20.0]]), torch.tensor([3.0])
    >>> censored_crps(draws, follow_up, upper=follow_up, fair=False)
    tensor([0.1250])
    """
    align("lower", samples=(samples, "m"), y=(y, ""), lower=(lower, ""))
    align("upper", samples=(samples, "m"), y=(y, ""), upper=(upper, ""))
    if lower is not None:
        samples, y = samples.maximum(lower.unsqueeze(-1)), y.maximum(lower)
    if upper is not None:
        samples, y = samples.minimum(upper.unsqueeze(-1)), y.minimum(upper)
    return crps(samples, y, weights, fair=fair)
