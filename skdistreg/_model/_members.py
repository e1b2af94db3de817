"""The model of a method whose members give draws or Gaussians."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, Self, TypeVar

from .._checks import Floats, Ints
from .._encoding import Encoded, Encoding, Queries
from .._encoding._exposure import RateBlend
from .._forecast import Members, Network, Predictor
from .._forecast._retired import LinearRate
from .._records import from_plain, to_plain
from ..distributions._internal import (
    QUADRATURE_NODES,
    Affine,
    Block,
    Draws,
    ModelError,
    confine,
)
from ._finish import Finish
from ._model import Model
from ._novelty import follow_guide
from ._prior import Prior

Fitted = TypeVar("Fitted", bound=Predictor)


@dataclass(frozen=True, eq=False, kw_only=True)
class MemberModel(Model, Generic[Fitted]):
    """A predictor, and the way from its members' output to the caller's target.

    ``rate`` gives the mean per unit of exposure, if there is one.
    """

    predictor: Fitted
    finish: Finish = field(default_factory=Finish)
    prior: Prior | None = None
    rate: RateBlend | LinearRate | None = None

    @property
    def encoding(self) -> Encoding:
        return self.predictor.encoding

    @property
    def row_floats(self) -> int:
        baseline, floats = self.encoding.baseline, self.predictor.working_floats
        if isinstance(self.predictor, Network) and self.predictor.gives_gaussians:
            floats += QUADRATURE_NODES  # for the moments, once calibrated or warped
        return floats * (3 if baseline and baseline.exposure else 1)

    @classmethod
    def of(
        cls, predictor: Fitted, encoded: Encoded, prior: Prior | None, calibrate: bool
    ) -> Self:
        """Return the raw model of a predictor that was trained on these rows."""
        has_rates = encoded.encoding.guide and encoded.rows.queries.at_usual_exposure
        finish, rate = Finish.of(encoded, calibrate), RateBlend() if has_rates else None
        return cls(predictor=predictor, finish=finish, prior=prior, rate=rate)

    def members(self, queries: Queries, places: Ints | None = None) -> Members:
        """Return the members' forecasts; see `Predictor.members` for ``places``."""
        target, prior = self.encoding.targets, self.prior
        features = prior.features(queries, target) if prior else queries.features
        members = self.predictor.members(features, places)
        members = prior.added(members, queries, target) if prior else members
        knows_novelty = not (isinstance(self.predictor, Network) or prior)
        return follow_guide(members, queries, self.encoding, knows_novelty)

    def additive_mean(self, queries: Queries) -> Floats:
        """Return the guide's means, (n, 1)."""
        assert self.encoding.guide
        return self.encoding.guide.models[0].block(queries.estimates[0]).mean()

    def learned_block(self, members: Members) -> Block:
        """Return the forecast of the part of the target that the method learned."""
        return self.finish.apply(members, self.encoding.targets)

    def own_rate(self, members_at_usual_exposure: Members) -> Floats:
        """Return the method's own means per unit of exposure, (n, 1)."""
        baseline = self.encoding.baseline
        assert baseline
        assert baseline.exposure
        return baseline.exposure.rate(self.learned_block(members_at_usual_exposure))

    def raw_block(self, queries: Queries, places: Ints | None = None) -> Block:
        usual = queries.at_usual_exposure
        rate = None if usual is None else self.own_rate(self.members(usual, places))
        return self.restore(self.members(queries, places), queries, rate)

    def restore(self, members: Members, queries: Queries, rate: Floats | None) -> Block:
        """Return the forecast of the caller's target, given the method's own rates."""
        block, baseline = self.learned_block(members), self.encoding.baseline
        error = self._model_error(members, queries)
        if isinstance(block, Draws):
            block.model_error = error
        if baseline is None or queries.effects is None:
            return block
        shift, factor, exposure = queries.effects
        support = baseline.support.support
        if baseline.exposure is None or rate is None:
            moved = Affine(block, factor[..., None], shift=shift[..., None])
            return confine(moved, support)
        assert queries.at_usual_exposure is not None
        if isinstance(self.rate, LinearRate):
            rate = self.rate.of(rate, queries.at_usual_exposure.features)
        mean, scale = exposure * rate, self.encoding.targets.scale
        if isinstance(self.rate, RateBlend):
            mean = self.rate.mean(mean, self.additive_mean(queries))
        block = baseline.exposure.restore(block, exposure, mean, support, scale)
        if isinstance(block, Draws) and support.lower.item() >= 0:
            block.model_error = error
        return block

    def _model_error(self, members: Members, queries: Queries) -> ModelError | None:
        """Return the error that all members share, since they saw the same rows."""
        if members.model_share is not None:
            return ModelError(members.model_share.mean((1, 2)))
        if self.encoding.guide and len(queries.estimates) == 1:
            return self.encoding.guide.models[0].model_error(queries.estimates[0])
        return None

    def to_state(self) -> dict[str, object]:
        state = to_plain(self, without=["predictor", "_warned_of"])
        assert isinstance(state, dict)
        predictor = self.predictor.to_state()
        return state | {"encoding": to_plain(self.encoding), "predictor": predictor}

    @classmethod
    def from_state(
        cls,
        state: Mapping[str, object],
        predictor_from_state: Callable[[object, Encoding], Fitted],
    ) -> Self:
        """Undo `to_state`, given the function that undoes the predictor's."""
        own = dict(state)
        encoding = from_plain(Encoding, own.pop("encoding"))
        predictor = predictor_from_state(own.pop("predictor"), encoding)
        return from_plain(cls, own, predictor=predictor)
