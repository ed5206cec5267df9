"""Cross-validation folds that keep each group together and never train on the future."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fsql.common.checks import whole
from fsql.core.rows import Rows
from fsql.learn.copies import copies
from fsql_udfs.common.arrays import Array, Floats, Ints
from fsql_udfs.common.errors import FsqlError, TooFewRowsError
from fsql_udfs.common.kinds import Kind, as_numbers, kind_of

_MOST_FOLDS = 1_000
_PERIOD = r"^(19|20)\d\d[-/ ]?([MW]?\d\d|[QH]\d)?$"  # text that sorts by time: 2024-01, 2024-Q1, 2024W07

Fold = tuple[Ints, Ints]  # positions of the training rows and of the test rows


class Holdout(NamedTuple):
    """The options that say how to hold rows out. `make_folds` gives the rules."""

    cv: Any = None  # a number of folds, the name of a column that holds the fold, or a scikit-learn splitter
    groups: str | None = None  # a column whose rows stay together
    time: str | None = None  # a column that orders the rows

    @property
    def columns(self) -> list[str]:
        """The columns that these options name."""
        return [name for name in self if isinstance(name, str)]

    @property
    def has_splitter(self) -> bool:
        """Whether `cv` is a scikit-learn splitter."""
        return hasattr(self.cv, "split") and not isinstance(self.cv, str)

    def on_training_rows(self) -> bool:
        """Whether `cv=0` asks for scores on the rows that were trained on."""
        if not (isinstance(self.cv, int) and self.cv == 0):
            return False
        if self.groups or self.time:
            raise FsqlError("cv=0 scores on the training rows, so it cannot keep groups or times apart.")
        return True


def make_folds(
    rows: Rows,
    cv: Any = 5,
    groups: str | None = None,
    time: str | None = None,
    stratify: bool = False,
    seed: int = 0,
) -> list[Fold]:
    """Folds from a count, the name of a column that holds the fold, or a scikit-learn splitter.

    No value of `groups` is on both sides of a fold; NULL is one group. Every training row is strictly
    earlier in `time` than every test row; a row without a time is never used. A row whose fold is NULL
    is always trained on. With fewer rows, groups or times than folds, there are fewer folds.
    Random folds without `groups` keep the `copies` of a row together.
    """
    assert rows.y is not None
    group_of = None if groups is None else dense_codes(rows.arrow[groups])
    time_of = None if time is None else _time_codes(rows.arrow[time], time)
    if isinstance(cv, str):
        fold_of = dense_codes(rows.arrow[cv])
        if fold_of.max(initial=0) >= _MOST_FOLDS:
            raise FsqlError(
                f"Column {cv!r} names more than {_MOST_FOLDS:,} folds; did you mean groups={cv!r}?"
            )
        folds = _leave_out(fold_of)
    elif hasattr(cv, "split"):
        folds = _from_splitter(cv, rows.x, rows.y, group_of, time_of)
    elif time is not None:  # test on each period but the first
        folds = _leave_out(periods(rows, time, whole("cv", cv, 2, _MOST_FOLDS) + 1))
    else:
        units = copies(rows) if group_of is None else group_of
        places = shuffled_places(rows.y, units, stratify, np.random.default_rng(seed))
        folds = _leave_out(places % whole("cv", cv, 2, _MOST_FOLDS))
    if time_of is not None:
        folds = [_before_test(fold, time_of, group_of, turn) for turn, fold in enumerate(folds)]
    elif group_of is not None and any(
        np.isin(group_of[test], group_of[train]).any() for train, test in folds
    ):
        raise FsqlError(
            f"cv puts one value of {groups!r} on both sides of a fold; give cv as a number, "
            "or as a splitter that knows groups, such as GroupKFold."
        )
    folds = [(train, test) for train, test in folds if len(train) and len(test)]
    if not folds:
        named = ", ".join(map(repr, Holdout(cv, groups, time).columns))
        cause = f"check that {named} can be split in two" if named else "at least two rows are needed"
        raise TooFewRowsError(f"No fold has both training rows and test rows: {cause}.")
    return folds


def dense_codes(column: pa.ChunkedArray) -> Ints:
    """Each value's place among the distinct values in sorted order, with -1 for NULL and NaN."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_interval(column.type):  # which Arrow cannot sort
        column = pa.chunked_array([as_numbers(column)])
    missing = pc.is_null(column, nan_is_null=True).to_numpy()
    if missing.all():
        return np.full(len(column), -1)
    return np.where(missing, -1, pc.rank(column, tiebreaker="dense").to_numpy().astype(np.int64) - 1)


def shuffled_places(y: Array, group_of: Ints | None, stratify: bool, rng: np.random.Generator) -> Ints:
    """Each row's position, or its group's, in a random order. With `stratify`, the order is by class.

    Taking the positions modulo a number gives parts that share each class evenly and split no group.
    """
    unit = np.arange(len(y)) if group_of is None else np.unique(group_of, return_inverse=True)[1]
    sizes = np.bincount(unit)
    order = rng.permutation(len(sizes))
    if stratify:
        order = order[np.argsort((np.bincount(unit, y) / sizes)[order], kind="stable")]
    place = np.empty(len(sizes), np.int64)
    place[order] = np.arange(len(sizes))
    return place[unit]


def _time_codes(column: pa.ChunkedArray, name: str) -> Ints:
    if kind_of(column.type) is Kind.CATEGORY:
        try:
            column = column.cast(pa.string())
            if pc.all(pc.match_substring_regex(column, _PERIOD)).as_py():
                return dense_codes(column)
            column = column.cast(pa.timestamp("us"))
        except pa.ArrowException:
            raise FsqlError(f"time column {name!r} holds text; cast it to a date or a number.") from None
    return dense_codes(column)


def _leave_out(fold_of: Ints) -> list[Fold]:
    """A fold that tests on each part. Rows in part -1 are always trained on."""
    names = np.unique(fold_of[fold_of >= 0])
    return [(np.flatnonzero(fold_of != name), np.flatnonzero(fold_of == name)) for name in names]


def spans(sizes: Ints, count: int) -> Ints:
    """Cut ordered times, given the rows at each, into up to `count` + 1 spans of about equal rows."""
    if len(sizes) <= count + 1:
        return np.arange(len(sizes))
    return np.asarray((np.cumsum(sizes) - sizes / 2) * (count + 1) / sizes.sum(), np.int64)


def periods(rows: Rows, time: str, count: int) -> Ints:
    """Each row's period, out of up to `count` with about equal rows. A row without a time has -1."""
    time_of = _time_codes(rows.arrow[time], time)
    span = spans(np.bincount(time_of[time_of >= 0], minlength=1), count - 1)
    return np.where(time_of >= 0, span[time_of], -1)


def _before_test(fold: Fold, time_of: Ints, group_of: Ints | None, turn: int) -> Fold:
    """The fold without the training rows that are not earlier than all test rows, or share their groups.

    In panel data, the same groups fill every period. The folds then take turns to test a third of them.
    """
    train, test = (side[time_of[side] >= 0] for side in fold)
    train = train[time_of[train] < time_of[test].min(initial=len(time_of))]
    if group_of is not None:
        if 2 * np.isin(group_of[train], group_of[test]).sum() > len(train):
            test = test[group_of[test] % 3 == turn % 3]
        train = train[~np.isin(group_of[train], group_of[test])]
    return train, test


def _from_splitter(cv: Any, x: Floats, y: Floats, group_of: Ints | None, time_of: Ints | None) -> list[Fold]:
    """A splitter sees the rows in time order if there is a time, and otherwise in table order."""
    order = np.arange(len(y)) if time_of is None else np.argsort(time_of, kind="stable")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            splits = cv.split(
                x if time_of is None else x[order], y[order], None if group_of is None else group_of[order]
            )
            return [(order[train], order[test]) for train, test in splits]
    except ValueError as error:
        raise TooFewRowsError(f"cv could not split the rows: {error}") from error
