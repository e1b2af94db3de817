"""Small models and their data, for the tests of storing."""

from unittest.mock import patch

import numpy as np
import torch
from sklearn.linear_model import BayesianRidge, Ridge
from torch import nn

import skdistreg as sk
from skdistreg._fit._networks import Method
from tests.persistence.tables import (
    N_ROWS,
    forecasts,
    make_inputs,
    make_long,
    table_for,
)

TINY = {"hidden_layer_sizes": (4,), "n_members": 2, "max_iter": 2, "random_state": 0}


class Gated(nn.Module):
    """A backbone with code of its own."""

    def __init__(self, width=4):
        super().__init__()
        self.value, self.gate = nn.Linear(3, width), nn.Linear(3, width)
        self.register_buffer("shift", torch.ones(width), persistent=False)
        self.gains = [torch.tensor(2.0)]
        self.squash = nn.functional.softsign

    def forward(self, x):
        return self.gains[0] * self.value(x) * self.squash(self.gate(x)) + self.shift


def standard_backbone():
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout(0.1))


@patch.object(Method, "trunk_sizes", staticmethod(lambda *_: [4]))  # also inside pools
def fit_models():
    """Return ``{name: fitted model}``; a name ends in the kind of table it takes."""
    tables, y = make_inputs()
    X, Y = tables["array"], np.column_stack([y, y**2 % 3])
    long = make_long()[1]
    skewed = np.exp(2.5 * long) * (np.arange(len(long)) % 7 > 0)
    gappy = np.where(np.arange(N_ROWS)[:, None] % 11 == [3, 7], np.nan, Y)
    noise = np.arange(len(long)) ** 2 % 1049 / 1049 - 0.5
    turning = np.c_[noise, noise * np.sign(tables["long"][:, 0] - 1) + long % 0.1]
    draws = TINY | {"n_draws": 4}
    plain = TINY | {"embed_features": False}
    lone = plain | {"n_members": 1}
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        backbone, gated = standard_backbone(), Gated()
    parts = [
        ("mdn", sk.MDNRegressor(**plain, n_components=2)),
        ("neighbors", sk.NeighborsCRPSRegressor(**plain)),
    ]
    whole_days = np.floor(np.exp(y) / 4)
    days = sk.censored_target(
        whole_days.clip(0, 20), np.where(whole_days < 20, whole_days, np.inf)
    )
    cases = {
        "crps-sparse": (sk.CRPSRegressor(**draws), y),
        "crps-outputs-array": (sk.CRPSRegressor(**draws), Y),
        "weighted-table": (sk.WeightedCRPSRegressor(**draws), y),
        "weighted-counts-array": (
            sk.WeightedCRPSRegressor(
                **draws, integer_target=True, target_bounds=(0, None)
            ),
            np.floor(y),
        ),
        "weighted-bounds-long": (
            sk.WeightedCRPSRegressor(**draws | plain, target_bounds=(1.5, 3)),
            (1.2 * long).clip(1.5, 3),
        ),
        "mdn-outputs-array": (sk.MDNRegressor(**plain, n_components=2), Y),
        "mdn-bayesian-array": (sk.MDNRegressor(**plain, bayesian=True), y),
        "ensemble-bounds-array": (
            sk.DeepEnsembleRegressor(**TINY, target_bounds=(0, 10)),
            y,
        ),
        "ensemble-diagonal-array": (
            sk.DeepEnsembleRegressor(**lone),
            y[:, None] * np.arange(1, 18) % 5,
        ),
        "ensemble-backbone-array": (
            sk.DeepEnsembleRegressor(**TINY, backbone=backbone),
            y,
        ),
        "mdn-gated-array": (sk.MDNRegressor(**TINY, backbone=gated), y),
        "dense-array": (sk.DENSERegressor(**plain | {"n_members": 4}), y),
        "neighbors-array": (sk.NeighborsCRPSRegressor(**TINY | {"n_members": 1}), y),
        "neighbors-outputs-array": (sk.NeighborsCRPSRegressor(**lone), Y),
        "neighbors-long": (sk.NeighborsCRPSRegressor(**lone), long),
        "dense-outputs-array": (sk.DENSERegressor(**plain | {"n_members": 4}), Y),
        "kernel-table": (sk.KernelCRPSRegressor(max_iter=3, random_state=0), y),
        "kernel-counts-sparse": (
            sk.KernelCRPSRegressor(
                n_members=2, max_iter=3, integer_target=True, random_state=0
            ),
            np.floor(y),
        ),
        "pooled-array": (sk.PooledRegressor(parts, random_state=0), y),
        "pooled-long": (
            sk.PooledRegressor(
                [parts[0], ("draws", sk.CRPSRegressor(**draws | plain))],
                target_bounds=(0, None),
                random_state=0,
            ),
            long,
        ),
        "weighted-skewed-long": (sk.WeightedCRPSRegressor(**draws | lone), skewed),
        "weighted-outputs-long": (
            sk.WeightedCRPSRegressor(**draws | lone),
            np.column_stack([skewed, long]),
        ),
        "mdn-skewed-long": (sk.MDNRegressor(**lone, n_components=2), skewed),
        "mdn-exposure-long": (
            sk.MDNRegressor(**lone, exposure_column=2, integer_target=True),
            np.floor(long * tables["long"][:, 2] / 200),
        ),
        "crps-offset-array": (
            sk.CRPSRegressor(**lone, offset_column=0, target_bounds=(1, None)),
            y.clip(1),
        ),
        "crps-trend-table": (
            sk.CRPSRegressor(**lone, validation_split="last"),
            y + np.arange(N_ROWS),
        ),
        "ensemble-censored-array": (
            sk.DeepEnsembleRegressor(**lone),
            sk.censored_target(y.clip(0, 4), np.where(y < 4, y, np.inf)),
        ),
        "weighted-dropout-array": (
            sk.WeightedCRPSRegressor(
                **draws | lone | {"hidden_layer_sizes": (4, 4)}, dropout=0.3
            ),
            y,
        ),
        "dense-points-array": (
            sk.DENSERegressor(**plain | {"n_members": 4}, calibrate=False),
            y,
        ),
        "distributional-short": (sk.DistributionalRegressor(random_state=0), y[:9]),
        "distributional-table": (
            sk.DistributionalRegressor(effort=0.01, random_state=0),
            y**2,
        ),
        "distributional-outputs-array": (
            sk.DistributionalRegressor(effort=0.01, random_state=0),
            np.c_[gappy, 10 - Y.sum(axis=1)],
        ),
        "distributional-turning-long": (
            sk.DistributionalRegressor(effort=0.01, random_state=0),
            turning,
        ),
        "conformal-outputs-array": (
            sk.ConformalRegressor(
                sk.CRPSRegressor(**draws | lone), cv=2, random_state=0
            ),
            gappy,
        ),
        "additive-table": (sk.AdditiveRegressor(validation_split="last"), y),
        "additive-counts-array": (
            sk.AdditiveRegressor(integer_target=True),
            np.floor(y**3 / 4),
        ),
        "additive-claims-array": (
            sk.AdditiveRegressor(exposure_column=2),
            y * X[:, 2] * (X[:, 0] > 1),
        ),
        "additive-sparse": (
            sk.AdditiveRegressor(),
            sk.censored_target(y.clip(0, 4), np.where(y < 4, y, np.inf)),
        ),
        "additive-days-array": (sk.AdditiveRegressor(), days),
        "weighted-days-array": (sk.WeightedCRPSRegressor(**draws | lone), days),
        "weighted-monotone-array": (
            sk.WeightedCRPSRegressor(**draws | lone, monotonic_cst=[1, 0, 0]),
            y,
        ),
        "statistic-array": (
            sk.StatisticRegressor(sk.AdditiveRegressor(), statistic=[0.2, 0.9]),
            y,
        ),
        "residual-array": (
            sk.ResidualRegressor(Ridge(), forecaster=sk.MDNRegressor(**lone), cv=2),
            y,
        ),
        "conformal-groups-array": (
            sk.ConformalRegressor(
                BayesianRidge(), group_column=1, cv=2, random_state=0
            ),
            y,
        ),
        "conformal-bounds-long": (
            sk.ConformalRegressor(
                sk.MDNRegressor(**lone, target_bounds=(1.5, 3)), random_state=0
            ),
            (1.2 * long).clip(1.5, 3),
        ),
        "conformal-array": (
            sk.ConformalRegressor(
                sk.MDNRegressor(**lone, n_components=2), cv=2, random_state=0
            ),
            y,
        ),
    }
    models = {
        name: model.fit(table_for(name), target)
        for name, (model, target) in cases.items()
    }
    streamed = sk.WeightedCRPSRegressor(**draws | lone, sampler_layer_sizes=[8])
    for rows in slice(30), slice(30, None):
        streamed.partial_fit(X[rows], y[rows])
    table, later = table_for("table"), sk.MDNRegressor(**lone, warm_start=True)
    early = (table["colour"] != "grün").to_numpy()
    later.fit(table[early], y[early]).fit(table, y)
    return models | {"weighted-streamed-array": streamed, "mdn-later-table": later}


def assert_same_forecasts(first, second, X):
    np.testing.assert_equal(forecasts(first, X), forecasts(second, X))
