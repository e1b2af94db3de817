"""The estimator that rests on Gaussian processes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from sklearn.utils import Tags

from .._encoding import Encoded
from .._forecast._kernel import KernelPredictor
from .._model import HeldOut, MemberModel, Prior
from .._records import from_plain
from .._torch import require_torch
from ._base import Outcome
from ._declare import checked_parameters, count, fill_fields, parameter, public
from ._method import MethodRegressor, check_one_output
from ._parameters import MethodParameters, draw_seed
from ._source import Source

KernelModel = MemberModel[KernelPredictor]


@public
@dataclass(kw_only=True, repr=False, eq=False)
class KernelCRPSRegressor(MethodRegressor[KernelModel], MethodParameters):
    """Gaussian-process regression, tuned by leave-one-out forecasts.

    Several processes of different kinds learn how much each column matters, and the
    best are averaged. One exact solve then forecasts every training row without its own
    target. From those forecasts' errors, a small network learns the distribution
    around the mean: its width and skew, and when to put probability on the targets of
    the nearest rows. It suits tables of twenty to some thousands of rows, and **its
    forecasts widen away from the data**.

    The fitted model **holds training targets and encoded training rows**, so treat it
    as you would the data. It forecasts a single output, cannot learn from a stream, and
    computes on the CPU whatever the ``device``. ``X_val`` serves only to calibrate.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    References
    ----------
    Rasmussen and Williams (2006). Gaussian Processes for Machine Learning, section
    5.4.2, for the leave-one-out formulas.

    Examples
    --------
    >>> import numpy as np
    >>> from skdistreg import KernelCRPSRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, (60, 1))
    >>> y = np.sin(3 * X[:, 0]) + 0.1 * rng.normal(size=60)
    >>> model = KernelCRPSRegressor(n_members=2, random_state=0).fit(X, y)
    >>> inside, outside = model.predict_dist([[0.0], [4.0]]).std()
    >>> bool(outside > 3 * inside)
    True
    """

    n_members: int = parameter(
        6,
        count(high=100),
        """The number of processes to tune, of six kinds in turn. Up to four are kept.
        With one, the model cannot tell how much tuning flatters it, and may be
        overconfident on a small table.""",
    )
    max_iter: int = parameter(
        60,
        count(),
        "The steps of tuning for each process. The network takes twice as many.",
    )
    max_candidates: int = parameter(
        12_000,
        count(2),
        """The most distinct training rows to keep, chosen at random by weight; fewer of
        a table with over 100 columns. Above 3,000, they are solved in overlapping
        cells, so the time to fit and the model's size grow in proportion.""",
    )

    _attributes_doc: ClassVar[str] = f"""\
{MethodRegressor._attributes_doc}
n_iter_ : int
    The steps for which each process was tuned."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def _encode(self, source: Source) -> Encoded:
        require_torch(f"Fitting {source.owner}")
        declared = self.__skdistreg_declared__()
        encoded = source.encoded(declared, adapts=self.calibrate)
        check_one_output(self, encoded.encoding, source)
        return encoded

    def _fit_method(
        self, encoded: Encoded, source: Source, earlier: Outcome[KernelModel] | None
    ) -> Outcome[KernelModel]:
        from .._fit._kernel._procedure import KernelOptions, fit_kernel

        options = fill_fields(KernelOptions, checked_parameters(self))
        folds = None if earlier or encoded.validation else source.folds(encoded.rows)
        if self.calibrate and (scaled := encoded.encoding.on_log_scale(encoded.rows)):
            encoded = encoded.on_scale_of(scaled)
        rows, prior = encoded.rows, Prior.fit(encoded, is_input=False)
        learned = prior.training_rows(rows, encoded.encoding.targets) if prior else rows
        kernel, n_steps = fit_kernel(
            encoded.encoding,
            learned,
            options,
            source.allowance,
            draw_seed(self.random_state),
        )
        model = MemberModel.of(kernel, encoded, prior, self.calibrate)
        fitted: dict[str, object] = {"n_iter_": n_steps, "device_": "cpu"}
        if earlier:
            return Outcome(replace(model, rate=earlier.model.rate), None, fitted)
        if folds is None:
            return Outcome(*HeldOut.of_validation(encoded).forecast(model), fitted)
        order = folds.order
        if rows.group is not None:  # only a row that was kept has its group left out
            order = order[np.isin(order, kernel.places)]
        model, held = HeldOut.of_folds(encoded, order[None]).forecast(model)
        return Outcome(model, replace(held, gain=kernel.optimism), fitted)

    def _model_from_state(self, state: Mapping[str, object]) -> KernelModel:
        return MemberModel.from_state(
            state,
            lambda plain, encoding: from_plain(
                KernelPredictor, plain, encoding=encoding
            ),
        )
