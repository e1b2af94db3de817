"""Text that seldom repeats is described by its rank and its common words."""

import uuid

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

from skdistreg._encoding._categories import MAX_LANDMARKS, MAX_WORDS
from skdistreg._records import to_plain
from tests.encoding.helpers import assert_identical, encoded, fit

pytestmark = pytest.mark.filterwarnings("error")

BRANDS = np.array(["Acme", "Bolt", "Crux", "Dune", "Echo", "Flux"])


def products(n=300, form="{} {}", related=True):
    """Return a table of product names and sizes, and each product's brand."""
    rng = np.random.default_rng(0)
    brand = rng.integers(len(BRANDS), size=n)
    names = map(form.format, BRANDS[brand], rng.permutation(10 * n))
    size = rng.normal(size=n) + 3 * related * (brand % 2)
    return pd.DataFrame({"name": list(names), "size": size}), brand


@pytest.mark.parametrize("related", [True, False])
@pytest.mark.parametrize("form", ["{} {}", "{}{}", "{1} {0} Street", "x_{}-{}"])
def test_the_brand_of_a_new_name_is_linear_in_the_features(form, related):
    X, brand = products(form=form, related=related)
    effect = np.array([3.0, -1, 4, 1, -5, 9])[brand]
    features = np.c_[encoded(X[:200], X), np.ones(len(X))]
    coefficients = np.linalg.lstsq(features[:200], effect[:200])[0]
    assert_allclose(features[200:] @ coefficients, effect[200:], atol=1e-6)


def test_words_are_small_unless_the_order_shows_in_another_column():
    assert encoded(products()[0])[:, 2:].max() == 1
    assert encoded(products(related=False)[0])[:, 1:].max() == 0.125


def test_the_rank_counts_numbers_by_value():
    numbers = np.random.default_rng(0).permutation(3000)[:200]
    X = pd.DataFrame({"code": [f"part {n}" for n in numbers], "x": numbers})
    expected = np.sqrt(12) * ((rankdata(numbers) - 0.5) / 200 - 0.5)
    assert_allclose(encoded(X)[:, 0], expected)
    new = X[:3].assign(code=["aaa", None, "zzz"])
    assert_allclose(encoded(X, new)[:, 0], [-np.sqrt(3), 0, np.sqrt(3)])


def test_digits_that_may_be_a_measurement_keep_their_order():
    rng = np.random.default_rng(0)
    prices = rng.integers(10_000, 99_999, 200)
    X = pd.DataFrame({"price": prices.astype(str), "x": rng.normal(size=200)})
    assert_array_equal(rankdata(encoded(X)[:, 0]), rankdata(prices))


@pytest.mark.parametrize("n", [30, 300, 3000])
def test_random_identifiers_get_no_features(n):
    rng = np.random.default_rng(n)
    X = pd.DataFrame(rng.normal(size=(n, 10))).add_prefix("x")
    X = X.assign(rare=np.arange(n) < 2, side=rng.choice(["a", "b"], n))
    with_identifiers = X.assign(
        serial=[f"id{i}" for i in range(n)],
        padded=[f"{i:06}" for i in rng.permutation(n)],
        uuid=[str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(n)],
    )
    assert_allclose(encoded(with_identifiers), encoded(X), atol=1e-12)


def test_a_row_depends_on_neither_the_other_rows_nor_the_spelling():
    X = products()[0]
    encoding = fit(X[:200])[0]
    together = encoding.queries(X, "Model").features
    for i in (0, 250, 299):
        row = X[i : i + 1].assign(name=f" {X['name'][i].upper()}")
        assert_array_equal(encoding.queries(row, "Model").features[0], together[i])


def test_neither_the_target_nor_the_order_nor_copies_matter():
    rng = np.random.default_rng(1)
    X, y, weight = products()[0], rng.normal(size=300), rng.integers(4, size=300)
    copies = rng.permutation(np.repeat(np.arange(300), weight))
    expected = fit(X, y, weight)[0].inputs
    assert expected.columns[0].text.landmarks
    assert_identical(
        to_plain(fit(X.iloc[copies], y[copies])[0].inputs), to_plain(expected)
    )
    assert_identical(to_plain(fit(X, -y, weight)[0].inputs), to_plain(expected))


def test_the_size_of_the_encoding_is_bounded():
    names = [f"w{i // 60} {i} " + "long " * 40 for i in range(3000)]
    text = (
        fit(pd.DataFrame({"name": names, "x": range(3000)}))[0].inputs.columns[0].text
    )
    assert (len(text.landmarks), len(text.words)) == (MAX_LANDMARKS, MAX_WORDS)
    assert max(map(len, text.landmarks)) == 64
