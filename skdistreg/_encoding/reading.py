"""Split arrays, lists and data frames into columns that need only NumPy.

pandas and polars are never imported: whoever passes a frame has done so already.
"""

import sys
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data


@dataclass(frozen=True)
class Labels:
    """A column of Python objects: row i holds ``levels[codes[i]]``.

    Code -1 is a missing value. ``source`` tells what held the column: a categorical
    dtype, a NumPy string array (which turns numbers into text), or anything else.
    """

    codes: NDArray[np.integer]
    levels: list[Any]
    source: Literal["category", "strings", "objects"] = "objects"

    def __getitem__(self, rows: NDArray[np.intp]) -> "Labels":
        """Select rows, and forget the levels that they do not hold."""
        codes = self.codes[rows]
        used = np.flatnonzero(np.bincount(codes + 1)[1:])
        renumbered = np.full(len(self.levels) + 1, -1)
        renumbered[used] = np.arange(len(used))
        return Labels(renumbered[codes], [self.levels[i] for i in used], self.source)


Column = NDArray[Any] | Labels


@dataclass(frozen=True)
class Table:
    """The caller's X, with its shape checked and its values not yet read."""

    data: Any  # a data frame, a 2-D array or a CSR matrix
    name: str
    feature_names: list[str] | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.data)

    def title(self, j: int) -> str:
        """Return how an error message calls column j."""
        label = self.feature_names[j] if self.feature_names else int(j)
        return f"Column {label!r} of {self.name}"

    def columns(self) -> list[Column]:
        """Return every column; numeric ones are views where possible."""
        if _is_frame(self.data, "pandas"):
            read, raw = _from_pandas, [series for _, series in self.data.items()]
        elif _is_frame(self.data, "polars"):
            read, raw = _from_polars, self.data.get_columns()
        else:
            dense = self.data.toarray() if self.is_sparse else self.data
            read, raw = _from_numpy, list(dense.T)
        columns = []
        for j, values in enumerate(raw):
            try:
                columns.append(read(values))
            except TypeError as error:
                raise TypeError(
                    f"{self.title(j)} cannot be read ({error}): each value of the "
                    "argument must be a string, a date, a duration or a number."
                ) from error
        return columns


def read_table(X: Any, owner: str) -> Table:
    """Check the X of a first fit, and note its feature names."""
    data = _two_dimensional(X, owner, "X")
    witness = _stand_in(owner)()
    validate_data(witness, _named(X), skip_check_array=True)
    names = getattr(witness, "feature_names_in_", None)
    return Table(data, "X", None if names is None else names.tolist())


def read_matching_table(
    X: Any, owner: str, name: str, n_features: int, feature_names: list[str] | None
) -> Table:
    """Check that X has the columns that were seen in fit."""
    witness = _stand_in(owner)()
    witness.n_features_in_ = n_features
    if feature_names is not None:
        witness.feature_names_in_ = np.array(feature_names, dtype=object)
    try:
        data = _two_dimensional(X, owner, name)
        validate_data(witness, _named(X), skip_check_array=True, reset=False)
    except ValueError as error:
        if name == "X":
            raise
        raise ValueError(f"Invalid {name}. {error}") from error
    return Table(data, name, feature_names)


@cache
def _stand_in(owner: str) -> type:
    """Return an estimator class called ``owner``, for scikit-learn's messages."""
    return type(owner, (BaseEstimator,), {})


class _Header:
    """A frame's shape and column names, in the data frame interchange protocol."""

    def __init__(self, frame: Any) -> None:
        self.shape, self.columns = frame.shape, frame.columns

    def __dataframe__(self) -> Self:
        return self

    def column_names(self) -> list[str]:
        return self.columns


def _named(X: Any) -> Any:
    """Return X, or a stand-in if scikit-learn would miss its column names.

    Older releases read polars' names through a protocol that polars 2 dropped.
    """
    if not _is_frame(X, "polars"):
        return X
    witness = BaseEstimator()
    validate_data(witness, X, skip_check_array=True)
    return X if hasattr(witness, "feature_names_in_") else _Header(X)


def _is_frame(X: Any, library: str) -> bool:
    return isinstance(X, getattr(sys.modules.get(library), "DataFrame", ()))


def _two_dimensional(X: Any, owner: str, name: str) -> Any:
    if _is_frame(X, "pandas") or _is_frame(X, "polars"):
        if 0 not in X.shape:
            return X
        X = np.empty(X.shape)  # refused below, in scikit-learn's words
    elif np.ma.is_masked(X):
        X = np.where(X.mask, np.nan if X.dtype.kind in "biuf" else None, X.data)
    elif not sparse.issparse(X):
        array = np.asarray(X)
        # NumPy turns the numbers in a list of mixed rows into text.
        mixed = isinstance(X, list | tuple) and array.dtype.kind in "US"
        X = np.array(X, dtype=object) if mixed else array
    return check_array(
        X,
        accept_sparse="csr",
        dtype=None,
        ensure_all_finite=False,
        estimator=owner,
        input_name=name,
    )


def _from_numpy(values: Any) -> Column:
    if values.dtype.kind in "biufcmM":
        return values
    items = values.tolist()
    types = set(map(type, items))
    if types <= {float, np.float64} or types <= {bool}:
        return np.array(items)
    seen: dict[Any, int] = {}
    codes = np.array([seen.setdefault(item, len(seen)) for item in items])
    return Labels(codes, list(seen), "objects" if values.dtype == object else "strings")


def _from_pandas(values: Any) -> Column:
    dtype = values.dtype
    if dtype.name == "category":
        levels = values.cat.categories.tolist()
        return Labels(values.cat.codes.to_numpy(dtype=np.intp), levels, "category")
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(values.to_numpy())
    if dtype.name.startswith("period"):
        return values.dt.to_timestamp().to_numpy()
    if dtype.name.startswith("datetime64"):  # has a time zone
        return values.dt.tz_convert(None).to_numpy()
    if dtype.kind in "bf":
        return values.to_numpy(dtype=np.float64, na_value=np.nan)
    if dtype.kind in "iu":
        return _exact(values.to_numpy(dtype=np.float64, na_value=np.nan), values)
    codes, levels = values.factorize()
    return Labels(codes, levels.tolist())


def _from_polars(values: Any) -> Column:
    polars, dtype = sys.modules["polars"], values.dtype
    if dtype in (polars.Date, polars.Datetime, polars.Duration):
        return values.to_numpy()  # in UTC
    if dtype.is_numeric() or dtype in (polars.Boolean, polars.Null):
        floats = values.cast(polars.Float64).to_numpy()
        return _exact(floats, values) if dtype.is_integer() else floats
    if dtype in (polars.String, polars.Categorical, polars.Enum):
        text = values.cast(polars.String)
        levels = text.drop_nulls().unique()
        codes = text.cast(polars.Enum(levels)).to_physical().cast(polars.Int64)
        return Labels(
            codes.fill_null(-1).to_numpy(),
            levels.to_list(),
            "objects" if dtype == polars.String else "category",
        )
    return _from_objects(values)


def _exact(floats: NDArray[np.float64], integers: Any) -> Column:
    """Return nullable integers as floats, unless that would merge large ids."""
    return _from_objects(integers) if np.any(np.abs(floats) >= 2**53) else floats


def _from_objects(series: Any) -> Column:
    return _from_numpy(np.fromiter(series.to_list(), dtype=object))
