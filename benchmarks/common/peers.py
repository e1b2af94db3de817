"""Other libraries' methods, each with one setting for all data sets.

Those that stop early or keep their best epoch validate on the last tenth of the
training rows (at least 20), except RealMLP, and are not refitted. A library is imported
only when its method is asked for.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from benchmarks.common.forecasts import GRID, Atoms, Gaussian
from benchmarks.common.problems import Problem, Table
from skdistreg._checks import Floats

Predict = Callable[[Floats], Atoms | Gaussian]
Fit = Callable[[Any, Floats, Floats, int], Predict]  # of (library, X, y, seed)

LEVELS = np.arange(1, 20) / 20
PATIENCE = 50  # boosting rounds


class Peer:
    """Give a library numeric input, and clip its forecast to the declared bounds."""

    def __init__(
        self, library: str, fit: Fit, problem: Problem, *, scale_target: bool = True
    ) -> None:
        self._fit = partial(fit, import_module(library))
        self._problem = problem
        self._scale_target = scale_target

    def fit(self) -> "Peer":
        X, y = self._problem.X, self._problem.y
        self._encoder = _make_encoder(X)
        self._units = (y.mean(), y.std()) if self._scale_target else (0.0, 1.0)
        center, scale = self._units
        self._predict = self._fit(
            self._encoder.fit_transform(X), (y - center) / scale, self._problem.split
        )
        return self

    def predict_dist(self, X: Table) -> Atoms | Gaussian:
        forecast = self._predict(self._encoder.transform(X)).rescale(*self._units)
        bounds = self._problem.target_params.get("target_bounds")
        return forecast if bounds is None else forecast.clip(*bounds)


def _make_encoder(X: Table) -> Any:
    if not isinstance(X, pd.DataFrame):
        return FunctionTransformer()
    steps = {
        "number": SimpleImputer(strategy="median", add_indicator=True),
        "object": OneHotEncoder(handle_unknown="ignore"),
        "datetime": FunctionTransformer(_season),
    }
    return make_column_transformer(
        *[(step, make_column_selector(dtype_include=k)) for k, step in steps.items()],
        sparse_threshold=0,
    )


def _season(dates: pd.DataFrame) -> Floats:
    """Return the time of year as a point on a circle; trees cannot extend a trend."""
    angle = dates.apply(lambda date: date.dt.dayofyear).to_numpy() * 2 * np.pi / 365.25
    return np.hstack([np.sin(angle), np.cos(angle)])


def _hold_out(X: Any, y: Any) -> tuple[Any, Any, Any, Any]:
    cut = len(y) - max(20, len(y) // 10)
    return X[:cut], y[:cut], X[cut:], y[cut:]


def _ngboost(library: ModuleType, X: Floats, y: Floats, seed: int) -> Predict:
    """A Gaussian, from the default trees of depth 3."""
    model = library.NGBRegressor(
        n_estimators=1000, learning_rate=0.03, verbose=False, random_state=seed
    )
    model.set_params(Base__random_state=seed)
    model.fit(*_hold_out(X, y), early_stopping_rounds=PATIENCE)

    def predict(X: Floats) -> Gaussian:
        return Gaussian(**model.pred_dist(X, model.best_val_loss_itr + 1).params)

    return predict


def _forest(model: Any, X: Floats, y: Floats) -> Predict:
    model.fit(X, y)
    levels = GRID.tolist()
    return lambda X: Atoms(model.predict(X, quantiles=levels, weighted_leaves=True))


def _random_forest(library: ModuleType, X: Floats, y: Floats, seed: int) -> Predict:
    """The smooth forest: leaves of at least five rows, which keep all their targets."""
    model = library.RandomForestQuantileRegressor(
        100, min_samples_leaf=5, max_samples_leaf=None, random_state=seed
    )
    return _forest(model, X, y)


def _extra_trees(library: ModuleType, X: Floats, y: Floats, seed: int) -> Predict:
    """The sharp forest: fully grown trees."""
    return _forest(library.ExtraTreesQuantileRegressor(200, random_state=seed), X, y)


def _catboost(library: ModuleType, X: Floats, y: Floats, seed: int, **kw: Any) -> Any:
    X, y, X_val, y_val = _hold_out(X, y)
    model = library.CatBoostRegressor(
        iterations=1000,
        early_stopping_rounds=PATIENCE,
        random_seed=seed,
        thread_count=1,
        allow_writing_files=False,
        verbose=False,
        **kw,
    )
    return partial(model.fit(X, y, eval_set=(X_val, y_val)).predict, thread_count=1)


def _catboost_gaussian(library: ModuleType, X: Floats, y: Floats, seed: int) -> Predict:
    moments = _catboost(
        library, X, y, seed, loss_function="RMSEWithUncertainty", learning_rate=0.05
    )

    def predict(X: Floats) -> Gaussian:
        mean, variance = moments(X).T
        return Gaussian(mean, np.sqrt(variance))

    return predict


def _catboost_quantile(library: ModuleType, X: Floats, y: Floats, seed: int) -> Predict:
    """One model for all 19 levels; 64 bins a column keep its cost near the others'."""
    loss = "MultiQuantile:alpha=" + ",".join(map(str, LEVELS))
    quantiles = _catboost(
        library, X, y, seed, loss_function=loss, learning_rate=0.1, border_count=64
    )
    return lambda X: Atoms.from_quantiles(quantiles(X), LEVELS)


def _lightgbm(library: ModuleType, X: Floats, y: Floats, seed: int) -> Predict:
    """One model for each of 19 levels, each stopped on its own pinball loss."""
    X, y, X_val, y_val = _hold_out(X, y)
    params = {
        "objective": "quantile",
        "learning_rate": 0.1,
        "num_leaves": 31,
        "min_data_in_leaf": 10 if len(y) < 1000 else 20,
        "early_stopping_round": PATIENCE,
        "num_threads": 1,
        "seed": seed,
        "verbose": -1,
    }
    train = library.Dataset(X, y, params=params, free_raw_data=False)
    valid = [train.create_valid(X_val, y_val)]
    models = [
        library.train({**params, "alpha": level}, train, 500, valid) for level in LEVELS
    ]
    return lambda X: Atoms.from_quantiles(
        np.column_stack([model.predict(X, num_threads=1) for model in models]), LEVELS
    )


def _engression(library: ModuleType, X: Floats, y: Floats, seed: int) -> Predict:
    """Three layers of 100 units; 60 sqrt(n) steps, between 1,500 and 6,000."""
    import torch

    torch.manual_seed(seed)
    X, y, X_val, y_val = _hold_out(X, y[:, None])
    batch_size = 64 if len(y) < 2000 else 256
    steps = np.clip(60 * np.sqrt(len(y)), 1500, 6000)
    model = library.engression(
        X,
        y,
        x_val=np.tile(X_val, (max(1, 2000 // len(y_val)), 1)),  # it draws twice a row
        y_val=np.tile(y_val, (max(1, 2000 // len(y_val)), 1)),
        num_layer=3,
        hidden_dim=100,
        noise_dim=16,
        lr=0.003,
        batch_size=batch_size,
        num_epochs=round(steps / max(1, len(y) // batch_size)),
        verbose=False,
    )

    def predict(X: Floats) -> Atoms:
        chunks = np.array_split(X, max(1, len(X) // 8))
        return Atoms(np.vstack([model.sample(c, 500)[:, 0].numpy() for c in chunks]))

    return predict


def _realmlp(library: ModuleType, X: Floats, y: Floats, seed: int) -> Predict:
    """The tuned defaults (RealMLP-TD), with one output for each of 19 levels."""
    loss = "multi_pinball(" + ",".join(map(str, LEVELS)) + ")"
    model = library.RealMLP_TD_Regressor(
        train_metric_name=loss,
        val_metric_name=loss,
        device="cpu",
        n_threads=1,
        random_state=seed,
    )
    model.fit(X, y)  # which holds out a random fifth of the rows
    return lambda X: Atoms.from_quantiles(model.predict(X), LEVELS)


def _published(library: ModuleType, X: Floats, y: Floats, seed: int) -> Predict:
    return library.fit_wcrps_e(X, y, seed)


PEERS: dict[str, Callable[[Problem], Peer]] = {
    "ngboost": partial(Peer, "ngboost", _ngboost),
    "random_forest": partial(
        Peer, "quantile_forest", _random_forest, scale_target=False
    ),
    "extra_trees": partial(Peer, "quantile_forest", _extra_trees, scale_target=False),
    "catboost_gaussian": partial(Peer, "catboost", _catboost_gaussian),
    "catboost_quantile": partial(Peer, "catboost", _catboost_quantile),
    "lightgbm": partial(Peer, "lightgbm", _lightgbm, scale_target=False),
    "engression": partial(Peer, "engression", _engression),
    "realmlp": partial(Peer, "pytabkit", _realmlp),
    "torchnaut_wcrps_e": partial(
        Peer, "benchmarks.papers.published_recipe", _published
    ),
}
