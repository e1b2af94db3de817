"""Hand a pool's parameters, and the metadata of its fit, on to its estimators."""

from collections.abc import Mapping

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    get_routing_for_object,
)

from .._estimators._parameters import Bounds
from .._table import Given
from .._table._support import declare_support
from ._model_selection import fit_arguments, fit_router
from ._pool_fitting import Part

_OF_THE_TARGET = ("target_bounds", "integer_target")
_OF_EACH_ROW = ("offset_column", "exposure_column")
_OTHERS = ("categorical_features", "validation_split", "device")


def pass_on(
    own: Mapping[str, object], name: str, part: BaseEstimator, seed: int
) -> None:
    """Give a part the pool's ``own`` parameters, and a seed if it has none.

    What is said of y does not hold for a transformed target.
    """
    params = {"": part} | {f"{k}__": v for k, v in part.get_params().items()}
    transforms = {
        prefix: step
        for prefix, step in params.items()
        if isinstance(step, TransformedTargetRegressor)
    }
    needed = {parameter for parameter in _OF_EACH_ROW if own[parameter] is not None}
    missing = set(needed)
    for key, value in part.get_params().items():
        parameter = key.rpartition("__")[2]
        around = [step for prefix, step in transforms.items() if key.startswith(prefix)]
        if parameter == "random_state" and value is None:
            part.set_params(**{key: seed})
        elif own.get(parameter) is None:
            continue
        elif parameter in _OTHERS or (
            parameter in _OF_THE_TARGET + _OF_EACH_ROW and not around
        ):
            part.set_params(**{key: own[parameter]})
            missing.discard(parameter)
        elif parameter == "target_bounds" and len(around) == 1 and around[0].func:
            part.set_params(**{key: _transformed(own[parameter], around[0])})
    if missing:
        raise ValueError(
            f"The pool has an {missing.pop()}, which {name!r} cannot take: it needs "
            "that parameter, and a target that is not transformed."
        )


def _transformed(bounds: object, step: TransformedTargetRegressor) -> Bounds | None:
    """Return the images of a single output's bounds under a step's function."""
    if not isinstance(bounds, tuple | list) or any(map(np.ndim, bounds)):
        return None
    support = declare_support(np.zeros(1), bounds, False)
    ends = np.stack([support.lower, support.upper])
    with np.errstate(all="ignore"):
        lower, upper = np.ravel(step.func(ends)).tolist()
    if lower > upper:
        lower, upper = upper, lower
    # Outside the function's domain, nothing is known of its direction.
    return (lower, upper) if lower < upper else None


def router_of(
    pool: BaseEstimator, parts: Mapping[str, BaseEstimator]
) -> MetadataRouter:
    """Return the routing of the pool's ``fit`` to the parts that request metadata."""
    asking = [k for k in parts if _has_requests(get_routing_for_object(parts[k]))]
    return fit_router(pool, {name: parts[name] for name in asking})


def route_metadata(
    pool: BaseEstimator,
    parts: Mapping[str, BaseEstimator],
    given: Given,
    params: Mapping[str, object],
) -> dict[str, Part]:
    """Pair each estimator with the arguments that its ``fit`` is to get."""
    shared = {"sample_weight": given.sample_weight, "groups": given.groups}
    shared = {name: value for name, value in shared.items() if value is not None}
    routed = {}
    if get_config()["enable_metadata_routing"]:
        router = router_of(pool, parts)
        router.validate_metadata(method="fit", params=params)
        routed = router.route_params(caller="fit", params=shared | dict(params))
    elif params:
        raise TypeError(f"fit got {sorted(params)}, which needs metadata routing.")

    def unrouted(part: BaseEstimator) -> dict[str, object]:
        return fit_arguments(part, given.sample_weight, given.groups, unasked=True)

    return {
        name: Part(part, routed[name].fit if name in routed else unrouted(part))
        for name, part in parts.items()
    }


def _has_requests(routing: MetadataRequest | MetadataRouter) -> bool:
    """Tell whether any ``fit`` in a routing has asked for metadata, or declined it.

    A plain request for ``groups`` does not count, since every part gets those.
    """
    if isinstance(routing, MetadataRouter):
        return any(_has_requests(pair.router) for _, pair in routing)
    return any(
        alias is not None and (name, alias) != ("groups", True)
        for name, alias in routing.fit.requests.items()
    )
