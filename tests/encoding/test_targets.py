"""Standardisation and checks of the targets."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdistreg._checks import MAX_OUTPUTS
from tests.encoding.helpers import fit, validation_rows

X = [[0], [1], [2]]


def fit_y(y, **options):
    return fit(np.arange(len(y))[:, None] // 5, y, **options)


@pytest.mark.parametrize(
    ("y", "flat"),
    [
        ([1, 2, 6], True),
        (pd.Series([1, 2, 6], dtype="Int64"), True),
        (pl.Series([1, 2, 6]), True),
        (pd.DataFrame({"y": [1, 2, 6]}), False),
        (pl.DataFrame({"y": [1.0, 2, 6]}), False),
    ],
)
def test_containers(y, flat):
    encoding, rows = fit(X, y)
    assert encoding.targets.flat == flat
    assert encoding.targets.center.tolist() == [2]
    assert_array_equal(rows.y, np.array([[1.0], [2], [6]])[rows.index], strict=True)


def test_gaussian_targets_are_scaled_by_about_their_sd():
    y = np.random.default_rng(0).normal([5, -1e4], [2, 300], size=(5000, 2))
    encoding, rows = fit_y(y)
    assert_allclose(encoding.targets.scale, [2, 300], rtol=0.04)
    assert_allclose(
        rows.targets * encoding.targets.scale + encoding.targets.center,
        rows.y,
        atol=1e-3,
    )


@pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
def test_units_change_neither_order_nor_standardised_values(factor, shift):
    y = np.random.default_rng(0).normal(size=200)
    a, b = fit_y(y)[1], fit_y(y * factor + shift)[1]
    assert_array_equal(a.index, b.index)
    assert_allclose(a.targets, b.targets, atol=1e-6)


@pytest.mark.parametrize("zeros", [0.6, 0.99])
def test_zeros_do_not_collapse_the_scale(zeros):
    rng = np.random.default_rng(0)
    y = rng.exponential(size=5000) * (rng.random(5000) > zeros)
    assert 0.7 < fit(rng.random((5000, 1)), y)[0].targets.scale[0] / y.std() < 1.3


@pytest.mark.parametrize("n", [20, 2000])
def test_a_wild_target_does_not_decide_the_scale(n):
    y = np.r_[np.random.default_rng(0).normal(size=n), 1e12]
    assert 0.5 < fit_y(y)[0].targets.scale[0] < 3


def test_constant_output():
    encoding, rows = fit(X, np.array([[0.1, 1], [0.1, 2], [0.1, 3]], dtype=np.float32))
    assert encoding.targets.constant.tolist() == [True, False]
    assert encoding.targets.center[0] == np.float32(0.1)
    assert encoding.targets.scale[0] > 0
    assert_array_equal(rows.targets[:, 0], 0)


def test_bounds_per_output():
    y = np.array([[0, 0.1], [1, -5], [2, 0]], dtype=np.float32)
    encoding, rows = fit(X, y, target_bounds=([0, None], [np.inf, 0.1]))
    assert encoding.targets.lower.tolist() == [0, -np.inf]
    assert encoding.targets.upper.tolist() == [np.inf, 0.1]
    assert rows.y[:, 1].max() == 0.1


def test_integer_bounds_are_whole_and_unweighted_rows_exempt():
    options = {"target_bounds": (-0.5, 3.5), "integer_target": True}
    encoding, _ = fit(X, [0, 3, 9.5], [1, 1, 0], **options)
    assert (
        encoding.targets.lower[0],
        encoding.targets.upper[0],
        encoding.targets.integer,
    ) == (0, 3, True)
    for y, message in [([9], "target_bounds"), ([0.5], "whole"), ([[1, 1]], "output")]:
        with pytest.raises(ValueError, match=f"y_val .*{message}"):
            validation_rows(encoding, [[0]], y)


@pytest.mark.parametrize(
    "y",
    [
        [1, 2, np.nan],
        [1, 2, np.inf],
        [1, 2, None],
        ["1", "2", "3"],
        pd.Series(["1", "2", "3"]),
        pd.Series([1, 2, None], dtype="Int64"),
        np.arange(3).astype("M8[D]"),
        [1, 2],
        [[1], [2], [3, 4]],
        np.zeros((3, 0)),
        np.zeros((3, 1, 1)),
        np.zeros((3, MAX_OUTPUTS + 1)),
    ],
)
def test_bad_targets(y):
    with pytest.raises(ValueError, match=r"^y "):
        fit(X, y)


@pytest.mark.parametrize(
    "bounds", [0, (0,), (2, 0), (np.nan, 5), ("a", 5), ([0, 0], 5), (1, None), (0, 1)]
)
def test_bad_or_violated_bounds(bounds):
    with pytest.raises(ValueError, match="target_bounds"):
        fit(X, [0, 1, 2], target_bounds=bounds)
