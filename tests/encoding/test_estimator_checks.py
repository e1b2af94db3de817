"""A regressor that leaves all input handling to the encoding obeys scikit-learn."""

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from sklearn.utils.validation import check_is_fitted

from skdistreg._encoding import Encoding
from skdistreg._records import from_plain, to_plain
from tests.encoding.helpers import dense, encode


class EncodedRidge(RegressorMixin, BaseEstimator):
    def __init__(self, condition=True):
        self.condition = condition

    def fit(self, X, y, sample_weight=None):
        encoding, rows = encode(X, y, sample_weight, condition=self.condition)
        A = np.c_[dense(rows.features), np.ones(len(rows.y))]
        weighted = A.T * rows.weight
        gram = weighted @ A + 1e-2 * np.eye(A.shape[1])
        self.coef_ = np.linalg.solve(gram, weighted @ rows.targets)
        self.state_ = to_plain(encoding)
        self.n_features_in_ = encoding.n_features
        if encoding.feature_names_in is not None:
            self.feature_names_in_ = encoding.feature_names_in
        return self

    def predict(self, X):
        check_is_fitted(self)
        encoding = from_plain(Encoding, self.state_)
        z = (
            encoding.queries(X, "EncodedRidge").features @ self.coef_[:-1]
            + self.coef_[-1]
        )
        y = encoding.targets.center + encoding.targets.scale * z
        return y[:, 0] if encoding.targets.flat else y

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags


@parametrize_with_checks([EncodedRidge(), EncodedRidge(condition=False)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_feature_names():
    check_dataframe_column_names_consistency("EncodedRidge", EncodedRidge())
