"""The only classes and functions that a model file can name.

A file's names must be listed here, and only the modules that it names are imported.
Files keep the names, so one may be added but never changed. A class belongs here only
if its state is plain data, and no state can make it run other code or reach the disk.
"""

import sys
from importlib import import_module
from typing import Any

_CLASSES = {
    "skdistreg": """AdditiveRegressor CRPSRegressor ConformalRegressor DENSERegressor
        DeepEnsembleRegressor DistributionalRegressor KernelCRPSRegressor MDNRegressor
        NeighborsCRPSRegressor PooledRegressor ResidualRegressor StatisticRegressor
        WeightedCRPSRegressor""",
    "sklearn.compose": """ColumnTransformer TransformedTargetRegressor
        make_column_selector""",
    "sklearn.decomposition": "PCA TruncatedSVD",
    "sklearn.feature_selection": "SelectKBest SelectPercentile VarianceThreshold",
    "sklearn.frozen": "FrozenEstimator",
    "sklearn.impute": "KNNImputer MissingIndicator SimpleImputer",
    "sklearn.linear_model": """ARDRegression BayesianRidge ElasticNet Lasso
        LinearRegression Ridge""",
    "sklearn.model_selection": """GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut
        LeaveOneOut LeavePGroupsOut LeavePOut PredefinedSplit RepeatedKFold
        RepeatedStratifiedKFold ShuffleSplit StratifiedGroupKFold StratifiedKFold
        StratifiedShuffleSplit TimeSeriesSplit""",
    "sklearn.pipeline": "FeatureUnion Pipeline",
    "sklearn.preprocessing": """Binarizer FunctionTransformer KBinsDiscretizer
        MaxAbsScaler MinMaxScaler Normalizer OneHotEncoder OrdinalEncoder
        PolynomialFeatures PowerTransformer QuantileTransformer RobustScaler
        StandardScaler TargetEncoder""",
}
_CONSTANTS = {
    "builtins": "bool float int object str",
    "numpy": """absolute arcsinh arctanh bool cbrt exp exp2 expm1 float16 float32
        float64 floating int8 int16 int32 int64 integer log log10 log1p log2 negative
        number object_ reciprocal sinh sqrt square tanh uint8 uint16 uint32 uint64""",
    "scipy.special": "expit logit",
    "sklearn.feature_selection": "f_regression mutual_info_regression r_regression",
    "torch.nn.functional": "gelu relu",
}


def _look_up(table: dict[str, str], name: str) -> Any:
    """Return what a table lists by that name; None if not, or if a library lacks it."""
    module, _, own = name.rpartition(".")
    is_listed = own in table.get(module, "").split()
    return getattr(import_module(module), own, None) if is_listed else None


def class_of(name: str) -> Any:
    """Return the class of that name if its instances can be stored, or else None."""
    return _look_up(_CLASSES, name)


def constant(name: str) -> Any:
    """Return the function or class if it can be a parameter's value, or else None."""
    return _look_up(_CONSTANTS, name) or class_of(name)


def names() -> dict[int, str]:
    """Return, by their ``id``, the names of the constants that have been imported."""
    return {
        id(value): f"{module}.{name}"
        for module, listed in [*_CONSTANTS.items(), *_CLASSES.items()]
        for name in listed.split()
        if (value := getattr(sys.modules.get(module), name, None)) is not None
    }
