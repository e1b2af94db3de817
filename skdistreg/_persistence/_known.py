"""The only classes and functions that a model file can name.

A file's names are looked up here, never imported. Files keep them, so a name may be
added but never changed. A class belongs here only if its state is plain data, and no
state can make it run other code or reach the disk.
"""

from functools import cache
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


def _look_up(table: dict[str, str]) -> dict[str, Any]:
    """Skip what a library has dropped, so that only the files that name it fail."""
    return {
        f"{module}.{name}": value
        for module, names in table.items()
        for name in names.split()
        if (value := getattr(import_module(module), name, None)) is not None
    }


@cache
def classes() -> dict[str, Any]:
    """Return, by name, the classes whose instances can be stored."""
    return _look_up(_CLASSES)


@cache
def constants() -> dict[str, Any]:
    """Return, by name, the functions and classes that can be a parameter's value."""
    return _look_up(_CONSTANTS) | classes()


@cache
def names() -> dict[int, str]:
    """Return the names of the constants by their ``id``."""
    return {id(value): name for name, value in constants().items()}
