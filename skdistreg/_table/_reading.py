"""Split arrays, lists and data frames into columns that need only NumPy.

No data frame library is imported: whoever passes a frame has done so already. pandas is
read directly, for its object and period columns, and all others through narwhals.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypeGuard

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils.validation import check_array

from .._checks import Ints

if TYPE_CHECKING:
    import pandas as pd

Holder = Literal["category", "strings", "objects"]


class Shaped(Protocol):
    """A data frame, an Arrow table or a sparse matrix."""

    @property
    def shape(self) -> tuple[int, ...]: ...


#: The X that a user passes.
TableLike: TypeAlias = ArrayLike | Shaped


@dataclass(frozen=True)
class Labels:
    """A column of Python objects: row i holds ``levels[codes[i]]``.

    Code -1 is a missing value. ``holder`` tells what held the column: a categorical
    dtype, a NumPy string array (which turns numbers into text), or anything else.
    """

    codes: NDArray[np.integer]
    levels: list[Any]
    holder: Holder = "objects"

    def __getitem__(self, rows: Ints) -> "Labels":
        """Select rows, and forget the levels that they do not hold."""
        codes = self.codes[rows]
        used = np.flatnonzero(np.bincount(codes + 1)[1:])
        renumbered = np.full(len(self.levels) + 1, -1)
        renumbered[used] = np.arange(len(used))
        return Labels(renumbered[codes], [self.levels[i] for i in used], self.holder)


Column: TypeAlias = NDArray[Any] | Labels


@dataclass(frozen=True)
class Table:
    """The caller's X, with its shape checked and its values not yet read."""

    data: Any  # a pandas or narwhals frame, a 2-D array or a CSR matrix
    name: str
    feature_names: list[str] | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.data.shape

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.data)

    @property
    def column_labels(self) -> list[str] | None:
        """The column names of a pandas frame, if they are not text, spelled as text."""
        if self.feature_names is not None or not _is_pandas(self.data):
            return None
        return [str(label) for label in self.data.columns.tolist()]

    def title(self, j: int) -> str:
        """Return how a message calls column j."""
        if self.feature_names:
            return f"Column {self.feature_names[j]!r} of {self.name}"
        label = self.data.columns[[j]].tolist()[0] if _is_pandas(self.data) else j
        return f"Column {label} of {self.name}"

    def time_zone(self, j: int) -> object:
        """Return the time zone of column j, if any. `columns` converts it to UTC."""
        if isinstance(self.data, nw.DataFrame):
            return getattr(self.data[:, j].dtype, "time_zone", None)
        if _is_pandas(self.data):
            return getattr(self.data.dtypes.iloc[j], "tz", None)
        return None

    def ordered_levels(self, j: int) -> Labels:
        """Return a row for each level of column j, if its dtype gives them an order."""
        dtype: Any = self.data.dtypes.iloc[j] if _is_pandas(self.data) else None
        levels = list(dtype.categories) if getattr(dtype, "ordered", False) else []
        return Labels(np.arange(len(levels)), levels)

    def columns(self, kept: Ints | None = None) -> list[Column]:
        """Return every column's ``kept`` rows; numbers are views where possible."""
        if _is_pandas(self.data):
            read, raw = _from_pandas, [series for _, series in self.data.items()]
        elif isinstance(self.data, nw.DataFrame):
            read, raw = _from_narwhals, list(self.data.iter_columns())
        else:
            dense = self.data.toarray() if self.is_sparse else self.data
            read, raw = from_numpy, list(dense.T)
        columns = []
        for j, values in enumerate(raw):
            try:
                columns.append(read(values))
            except TypeError as error:
                raise TypeError(
                    f"{self.title(j)} cannot be read ({error}): each value of the "
                    "argument must be a string, a date, a duration or a number."
                ) from error
        if kept is None:
            return columns
        lost = len(kept) < self.shape[0]
        return [c[kept] if lost or isinstance(c, Labels) else c for c in columns]


def read_table(X: TableLike, owner: str, name: str = "X") -> Table:
    """Check the shape of a table, and note its feature names."""
    data = _two_dimensional(X, owner, name)
    return Table(data, name, _feature_names(data))


def from_records(records: Any, keys: list[str], name: str) -> Table:
    """Return a list of dicts as a table of objects, with the columns ``keys``."""
    values = np.empty((len(records), len(keys)), dtype=object)
    for i, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise ValueError(
                f"Row {i} of {name} must be a dict like the first, got {record!r}."
            )
        spelled = {str(key): value for key, value in record.items()}
        if missing := [key for key in keys if key not in spelled]:
            raise ValueError(
                f"Row {i} of {name} lacks the key {missing[0]!r}, which was a column "
                "in fit. Give it the value None if it is unknown."
            )
        for j, key in enumerate(keys):
            values[i, j] = spelled[key]
    return Table(values, name, keys)


def are_records(X: TableLike) -> bool:
    """Tell whether X is a list of dicts."""
    return isinstance(X, list | tuple) and bool(X) and isinstance(X[0], Mapping)


def is_empty(X: TableLike) -> bool:
    """Tell whether X is a table without rows."""
    return tuple(getattr(X, "shape", ()))[:1] == (0,) or (
        isinstance(X, list | tuple) and not X
    )


def _feature_names(data: Any) -> list[str] | None:
    """Return the column names of a frame, if they are text."""
    names = list(getattr(data, "columns", ()))
    kinds = sorted({type(name).__name__ for name in names if not isinstance(name, str)})
    if not any(isinstance(name, str) for name in names):
        return None
    if kinds:
        raise TypeError(
            "Feature names are only supported if all input features have string names, "
            f"but some have the types {kinds}. Use X.columns = X.columns.astype(str)."
        )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Expected unique column names, but {repeated} recur.")
    return list(map(str, names))


def _is_pandas(X: object) -> "TypeGuard[pd.DataFrame]":
    return not isinstance(X, nw.DataFrame) and is_pandas_dataframe(X)


def _two_dimensional(X: Any, owner: str, name: str) -> TableLike:
    """Return a pandas or narwhals frame, a 2-D array or a CSR matrix."""
    if hasattr(X, "__arrow_c_array__") and hasattr(X, "schema"):  # a RecordBatch
        X = nw.from_arrow(X, backend="pyarrow")
    elif not _is_pandas(X):
        X = nw.from_native(X, eager_only=True, pass_through=True)
    if _is_pandas(X) or isinstance(X, nw.DataFrame):
        if 0 not in X.shape:
            return X
        X = np.empty(X.shape)  # refused below, in scikit-learn's words
    elif np.ma.is_masked(X):
        X = np.where(X.mask, np.nan if X.dtype.kind in "biuf" else None, X.data)
    elif not sparse.issparse(X):
        array = np.asarray(X)
        if array.ndim < 2 and array.dtype == object and array.size:
            _refuse_other_containers(array.flat[0], name)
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


def _refuse_other_containers(content: object, name: str) -> None:
    """Say how to make a table of what NumPy could only wrap."""
    if isinstance(content, Mapping):
        raise ValueError(
            f"{name} must be a table, not a dict or a list of dicts. Pass "
            f"pandas.DataFrame({name}), or pandas.DataFrame([{name}]) for a dict that "
            "holds one row. A model that was fitted on a frame also forecasts a list "
            "of dicts."
        )
    if hasattr(content, "collect"):
        raise ValueError(
            f"{name} must be a table in memory, got a {type(content).__name__}. Pass "
            f"{name}.collect()."
        )


def from_numpy(values: NDArray[np.generic]) -> Column:
    """Return a one-dimensional array as a column."""
    if values.dtype.kind in "biufcmM":
        return values
    holder: Holder = "objects" if values.dtype == object else "strings"
    return _from_list(values.tolist(), holder)


def _from_list(items: list[object], holder: Holder = "objects") -> Column:
    types = set(map(type, items))
    if holder == "objects" and (types <= {float, np.float64} or types <= {bool}):
        return np.array(items)
    seen: dict[object, int] = {}
    codes = np.array([seen.setdefault(item, len(seen)) for item in items])
    return Labels(codes, list(seen), holder)


def _from_pandas(values: "pd.Series") -> Column:
    dtype = values.dtype
    if dtype.name == "category":
        levels = values.cat.categories.tolist()
        return Labels(values.cat.codes.to_numpy(dtype=np.intp), levels, "category")
    if dtype.name.startswith("dictionary"):  # Arrow's categories
        return _from_list(values.tolist(), "category")
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return from_numpy(values.to_numpy())
    if dtype.name.startswith("period"):
        return values.dt.to_timestamp().to_numpy()
    if dtype.name.startswith("datetime64"):  # has a time zone
        return values.dt.tz_convert(None).to_numpy()
    if dtype.kind in "bf":
        return values.to_numpy(dtype=np.float64, na_value=np.nan)
    if dtype.kind in "iu":
        floats = values.to_numpy(dtype=np.float64, na_value=np.nan)
        return floats if _are_exact(floats) else _from_list(values.tolist())
    codes, levels = values.factorize()
    return Labels(codes, levels.tolist())


def _from_narwhals(values: nw.Series) -> Column:
    dtype = values.dtype
    if dtype.is_float() or dtype in (nw.Date, nw.Datetime, nw.Duration):
        return values.to_numpy()  # times in UTC
    # Integers come as floats if some are missing.
    if (
        dtype.is_integer()
        and dtype not in (nw.Int128, nw.UInt128)
        and _are_exact(numbers := values.to_numpy())
    ):
        return numbers
    is_category = dtype in (nw.Categorical, nw.Enum)
    return _from_list(values.to_list(), "category" if is_category else "objects")


def _are_exact(integers: NDArray[np.floating]) -> bool:
    """Tell whether floats hold these integers without merging large identifiers."""
    return not np.any(np.abs(integers) >= 2**53)
