"""Shorthands for the tests of the encoding."""

from dataclasses import is_dataclass

import numpy as np
from numpy.testing import assert_array_equal
from scipy import sparse

from skdistreg._encoding import encode_dataset
from skdistreg._table import VALIDATION_NAMES, Declared, Given, read_dataset


def fit(X, y=None, weight=None, **options):
    """Fit an encoding; by default every row has a target of its own."""
    if y is None:
        y = np.arange(X.shape[0] if hasattr(X, "shape") else len(X))
    return encode(X, y, weight, **options)


def encode(X, y, weight, condition=True, **options):
    dataset = read_dataset(Given(X, y, weight), Declared(**options), "Model")
    encoded = encode_dataset(dataset, condition=condition, adapts=False)
    return encoded.encoding, encoded.rows


def validation_rows(encoding, X, y):
    return encoding.rows(Given(X, y, names=VALIDATION_NAMES), "Model")


def dense(features):
    return features.toarray() if sparse.issparse(features) else features


def encoded(X, new=None, **options):
    """Fit on X, and encode ``new`` or X itself."""
    return dense(
        fit(X, **options)[0].queries(X if new is None else new, "Model").features
    )


def assert_identical(a, b):
    """Compare nested states exactly."""
    assert type(a) is type(b)
    if is_dataclass(a):
        assert_identical(vars(a), vars(b))
    elif isinstance(a, dict):
        assert_identical(list(a.items()), list(b.items()))
    elif isinstance(a, list | tuple):
        for left, right in zip(a, b, strict=True):
            assert_identical(left, right)
    else:
        assert_array_equal(dense(a), dense(b), strict=True)
