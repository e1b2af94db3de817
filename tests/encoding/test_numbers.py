"""Scaling, clipping and whitening of numeric columns, dense and sparse."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from skdistreg._encoding import Layout
from skdistreg._records import to_plain
from tests.encoding.helpers import assert_identical, dense, encoded, fit

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("law", ["normal", "uniform", "logistic"])
def test_ordinary_columns_are_about_standardised(rng, law):
    x = 1e6 + 5 * getattr(rng, law)(size=(3000, 1))
    truth = (x - x.mean()) / x.std()
    inside = np.abs(truth) < 3
    assert_allclose(encoded(x)[inside], truth[inside], atol=0.1, rtol=0.05)


@pytest.mark.parametrize("side", [1, -1])
def test_heavy_tails_keep_both_ends_apart(rng, side):
    x = side * rng.lognormal(6, 2, size=(5000, 1)).round()
    levels = [0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 0.999]
    z = encoded(x, np.quantile(x, levels)[:, None])[:, 0]
    assert np.diff(z[1:-1]).min() > 0.05
    assert np.diff(z).min() > 0
    assert 0.7 < encoded(x).std() < 1.3


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("zeros", [0, 0.6, 0.99])
def test_a_wild_value_harms_no_other_row(rng, form, zeros):
    x = rng.normal(size=(2000, 1)) * (rng.random((2000, 1)) >= zeros)
    z = encoded(form(np.r_[x, [[1e12]]]))
    assert_allclose(z[:-1], encoded(form(x)), rtol=0.3, atol=0.01)
    assert z[:-1].max() < z[-1, 0] <= 8


def test_rare_values_in_a_long_column_set_its_scale():
    x = np.zeros((70_000, 1))
    x[:3, 0] = [1e-6, 2e-6, 3e-6]
    assert np.all(np.diff(encoded(x, [[0], [1e-6], [2e-6], [3e-6]])[:, 0]) > 0.3)


def test_layout_and_missingness():
    nan = np.nan
    X = np.array([[0, 1, 7, nan, 5], [1, 2, 7, nan, nan], [0, 3, 7, nan, 5]] * 2)
    encoding, _ = fit(X)
    assert encoding.layout == Layout(1, 2, [])
    z = encoding.queries(
        [[1, 3, 99, 99, nan], [nan, nan, nan, nan, 5]], "Model"
    ).features
    assert_allclose(z, [[1, 4 / 3, 1], [0, 0, 0]])


def test_rows_that_merge_into_one():
    encoding, rows = fit([[0.0, np.nan], [-0.0, -np.nan]], [3, 3])
    assert rows.weight.tolist() == [2]
    assert rows.features.tolist() == [[0]]
    assert encoding.targets.constant.all()
    with pytest.raises(ValueError, match="1 sample"):
        fit([[1.0]])


def test_unconditioned_columns_equal_the_standard_scaler(rng):
    a = rng.lognormal(size=300)
    X, weight = np.c_[a, np.ones(300), a > 1, a + rng.random(300) / 99], rng.random(300)
    encoding, _ = fit(X, weight=weight, condition=False)
    assert encoding.layout == Layout(4, 0, [])
    expected = StandardScaler().fit(X, sample_weight=weight).transform(X)
    assert_allclose(encoding.queries(X, "Model").features, expected, atol=1e-10)


def test_whitened_copy_recovers_a_small_difference(rng):
    a, b, c, signal = rng.normal(size=(4, 10_000))
    X = np.c_[a, a + 1e-3 * signal, b, 2 * b, c, rng.normal(size=10_000)]
    X[0, 0], X[1:50, 1], X[50:99, 4], X[::2, 5] = 1e12, np.nan, np.nan, np.nan
    copy = encoded(X)[:, 6 + 3 :]  # after six columns and three indicators
    assert copy.shape[1] == 1  # b and 2b differ by rounding alone
    assert abs(np.corrcoef(copy[50:, 0], signal[50:])[0, 1]) > 0.99
    assert copy[50:].std() == pytest.approx(1, abs=0.05)
    assert_array_equal(copy[1:50], 0)
    assert np.abs(copy).max() <= 8


def test_no_copies_of_chance_collinearity(rng):
    assert fit(rng.normal(size=(45, 40)))[0].layout.n_plain == 0
    assert fit(rng.normal(size=(2000, 40)))[0].layout.n_plain == 0
    mostly_zeros = rng.normal(size=(2000, 4)) * (rng.random((2000, 4)) < 0.01)
    assert fit(mostly_zeros)[0].layout.n_plain == 0


def test_sparse_columns_are_scaled_and_stay_sparse():
    X = np.array([[0, 500, 4, 0], [1, 0, 4, 0], [0, np.nan, 4, 0], [1, -500, 4, 0]])
    encoding, rows = fit(sparse.coo_matrix(X))
    expected = np.zeros((4, 5))
    expected[:, [0, 1, 4]] = [[0, 1, 0], [1, 0, 0], [0, 0, 1], [1, -1, 0]]
    assert (rows.features.format, rows.features.dtype) == ("csr", np.float32)
    assert_array_equal(dense(rows.features), expected[rows.index])
    assert_array_equal(dense(encoding.queries(X, "Model").features), expected)
    assert_array_equal(encoded(X, sparse.csc_array(X)), encoded(X))
    with pytest.raises(ValueError, match="Column 1 of X contains infinity"):
        fit(sparse.csr_array([[0, np.inf], [1, 0]]))


def test_sparse_weights_equal_repeats_however_stored(rng):
    X = rng.random((60, 5)) * (rng.random((60, 5)) < 0.4)
    y, weight = rng.integers(2, size=60), rng.integers(4, size=60)
    repeats = rng.permutation(np.repeat(np.arange(60), weight))
    padded = sparse.csr_array(np.ones((60, 5)))
    padded.data[:] = X.ravel()
    weighted, a = fit(padded, y, weight)
    repeated, b = fit(sparse.csr_array(X[repeats]), y[repeats])
    assert_identical(to_plain(weighted), to_plain(repeated))
    assert_identical(
        vars(a) | {"observed": None, "n_given": None},
        vars(b) | {"observed": None, "n_given": None},
    )
    assert padded.nnz == 300  # the caller's matrix is left as it was


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("condition", [True, False])
@given(
    X=arrays(float, (70, 3), elements=st.floats(allow_infinity=False) | st.just(np.nan))
)
def test_any_floats_give_finite_features(form, condition, X):
    encoding, rows = fit(form(X[:60]), condition=condition)
    assert np.isfinite(dense(rows.features)).all()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*far outside its training range")
        assert np.isfinite(dense(encoding.queries(X, "Model").features)).all()
