"""Any method as a scikit-learn transformer."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from fsql.common.progress import Progress
from fsql.engines.arrow.frames import categories, readable
from fsql.engines.arrow.table import MemoryTable
from fsql.engines.base import Part, Table
from fsql.engines.nested.items import Items
from fsql.engines.nested.table import ExpandedTable
from fsql.execution import runner
from fsql.execution.request import Request
from fsql.methods import registry
from fsql.result import Result
from fsql_udfs.common.arrays import Bools
from fsql_udfs.common.errors import FsqlError, choose
from fsql_udfs.common.transpose import by_column

_WORTH_THREADS = 1 << 20  # cells
_PER_ROW = {"sample_weight": "weight", "groups": "groups", "time": "time"}  # argument of fit: option


class Selector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn transformer that keeps the columns that `Client.select` would.

    It takes arrays, and pandas, Polars or Arrow tables with text and missing values. If it was fitted on
    named columns, a table comes out of `transform` as the same kind of table, with its names and types.
    A SciPy sparse matrix comes out sparse; `auto` and the one-column scores never write it out in full.

    Parameters
    ----------
    method : str
        The score or algorithm. The command `fsql methods` lists them.
    k : int, optional
        The number of columns to keep.
    **options
        The other options of `Client.select`, except `by`, `expand` and `validate`.

    Attributes
    ----------
    support_ : array of bool
        Which columns are kept.
    scores_ : array of float
        Each column's score, or NaN if it has none.
    ranking_ : array of int
        Each column's rank; 1 is best.
    result_ : Result
        The whole result.

    Examples
    --------
    >>> churn = fsql.datasets.churn()
    >>> X, y = churn.drop_columns("label"), churn["label"]
    >>> fsql.Selector("chi2", k=2).fit_transform(X, y).column_names
    ['tenure', 'support_calls']
    """

    def __init__(self, method: str = registry.DEFAULT_FOR_SELECT, k: Any = None, **options: Any) -> None:
        self.method = method
        self.k = k
        self._options = options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The method, `k` and the options; if `deep`, also the parameters of estimators among them."""
        own = {"method": self.method, "k": self.k, **self._options}
        estimators = {name: value for name, value in own.items() if deep and isinstance(value, BaseEstimator)}
        inner = {
            f"{name}__{key}": item
            for name, value in estimators.items()
            for key, item in value.get_params().items()
        }
        return own | inner

    def set_params(self, **params: Any) -> Self:
        """Set any option, also one that the constructor was not given. `fit` checks their names."""
        direct = {name: value for name, value in params.items() if "__" not in name}
        self.method, self.k = direct.pop("method", self.method), direct.pop("k", self.k)
        self._options = self._options | direct
        super().set_params(**{name: value for name, value in params.items() if "__" in name})
        return self

    def fit(self, X: Any, y: Any = None, **per_row: Any) -> Self:
        """Choose the columns.

        Parameters
        ----------
        X : array or table
            The features.
        y : array, optional
            The label. Unsupervised methods need none.
        sample_weight, groups, time : array, optional
            A value for each row, used as the `weight`, `groups` or `time` column of `Client.select`.

        Returns
        -------
        Selector
            Itself.
        """
        method = registry.find(self.method)
        options = self.get_params(deep=False)
        del options["method"]
        if options.get("by") is not None:
            raise FsqlError("A Selector keeps one set of columns, so it takes no by=; use Client.select.")
        X = self._validated(X, y=None if y is None else "no_validation", ensure_min_samples=2)
        names = list(getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)]))
        is_sparse = sparse.issparse(X)
        columns = {"x": _as_map(X)} if is_sparse else dict(zip(names, _columns(readable(X)), strict=True))
        if not is_sparse and len(columns) < len(names):
            raise FsqlError("Two columns have the same name; rename one.")

        def add(name: str, values: Any) -> str:
            check_consistent_length(X, values)
            while name in columns:
                name += "_"
            columns[name] = _as_arrow(values if hasattr(values, "cat") else column_or_1d(values, warn=True))
            return name

        target = add("y", y) if method.supervised else None
        for name, values in per_row.items():
            if values is not None:
                options[_PER_ROW[choose("argument of fit", name, _PER_ROW)]] = add(name, values)
        table: Table = MemoryTable(pa.table(columns))
        table.categories = [*categories(X), *([target] if target and hasattr(y, "cat") else [])]
        if is_sparse:
            items = Items(Part("x", "pairs", "", 0), pa.array(np.arange(len(names))), numbered=True)
            table = ExpandedTable(table, [(names, items)], {"x": names})
        request = Request.of(method, table, target, options, Progress(), selecting=True)
        grid = runner.run(request)
        records, places = grid.records[0], dict(zip(names, range(len(names)), strict=True))
        ranked = np.fromiter(map(places.__getitem__, records["feature"]), np.int64)
        self.scores_, self.support_ = np.full(len(names), np.nan), np.zeros(len(names), bool)
        self.ranking_ = np.full(len(names), len(ranked) + 1)
        self.scores_[ranked], self.support_[ranked] = records["score"], records["selected"]
        self.ranking_[ranked] = np.arange(1, len(ranked) + 1)
        self._fitted = request.record(), grid
        self.__dict__.pop("result_", None)
        return self

    @cached_property
    def result_(self) -> Result:
        """The whole result. It is built on first use, as for a wide matrix that takes longer than `fit`."""
        check_is_fitted(self)
        return Result.of(*self._fitted)

    def transform(self, X: Any) -> Any:
        """Drop the columns that `fit` did not choose.

        Parameters
        ----------
        X : array or table
            Rows with the columns that `fit` was given.

        Returns
        -------
        array or table
            The kept columns, in their order in `X`.
        """
        kept = self.get_support(indices=True).tolist()
        X = self._validated(X, reset=False)
        if not hasattr(self, "feature_names_in_"):
            return np.asarray(X)[:, kept] if hasattr(X, "columns") else X[:, kept]
        if hasattr(X, "iloc"):
            return X.iloc[:, kept]
        return X.select(kept) if isinstance(X, pa.Table) else X[:, kept]

    def _validated(self, X: Any, y: Any = "no_validation", reset: bool = True, **checks: Any) -> Any:
        """A table or sparse matrix as it is, and else an array. Column names are recorded or checked."""
        is_table = hasattr(X, "columns")
        checks |= {"skip_check_array": True} if is_table else {"dtype": None, "ensure_all_finite": False}
        checks |= {"accept_sparse": ["csr", "csc"]} if sparse.issparse(X) else {}
        if y is None and not self.__sklearn_tags__().target_tags.required:
            y = "no_validation"
        if isinstance(X, list) and np.asarray(X).dtype.kind == "U":
            X = np.array(X, dtype=object)  # or numbers beside text would become text
        return validate_data(self, X, y, reset=reset, **checks)

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.target_tags.required = all(
            known.supervised for known in registry.METHODS if known.name == self.method
        )
        return tags


def _columns(X: Any) -> list[Any]:
    if hasattr(X, "iloc"):
        return [_as_arrow(column) for _, column in X.items()]
    if isinstance(X, np.ndarray) and X.dtype.kind in "iuf" and X.dtype.isnative and X.itemsize <= 8:
        cells = pa.array(by_column(X, X.size > _WORTH_THREADS).ravel())
        return [cells.slice(start, len(X)) for start in range(0, X.size, len(X))]
    if isinstance(X, np.ndarray):
        return [_as_arrow(column) for column in X.T]
    columns = (X.to_arrow() if hasattr(X, "to_arrow") else X).columns
    return [column.cast(getattr(column.type, "storage_type", column.type)) for column in columns]


def _as_map(matrix: Any) -> pa.Array:
    """A sparse matrix as a list of (column, value) pairs for each row."""
    matrix = matrix.tocsr().astype(np.float64, copy=False)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    pairs = pa.StructArray.from_arrays([matrix.indices, matrix.data], ["key", "value"])
    return pa.LargeListArray.from_arrays(matrix.indptr.astype(np.int64), pairs)


def _as_arrow(values: Any) -> Any:
    """A column without dictionary encoding. One that mixes types becomes text."""
    try:
        column = pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError:
        return pa.array([None if _is_missing(value) else str(value) for value in values], pa.string())
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _is_missing(value: Any) -> bool:
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")
