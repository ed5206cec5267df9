import numpy as np
import pyarrow as pa
import pytest
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.preprocessing import StandardScaler

from fsql import FsqlError
from fsql.core.rows import Rows
from fsql.learn.encoding import MOST_LEVELS, Encoder
from fsql.learn.folds import make_folds

rng = np.random.default_rng(0)


def rows_of(x=None, y=None, categorical=(), weights=None, **columns):
    x = np.zeros((len(y), 1)) if x is None else np.asfortranarray(x, dtype=float)
    kinds = np.isin(np.arange(x.shape[1]), categorical)
    return Rows(tuple("abcdef"[: x.shape[1]]), x, kinds, y, weights, pa.table(columns), len(x), 0, None)


def test_counted_folds_are_seeded_stratified_partitions():
    y = np.repeat([0.0, 1.0], [90, 10])
    folds = make_folds(rows_of(y=y), 5, stratify=True)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(100))
    assert [(len(train), y[test].sum()) for train, test in folds] == [(80, 2)] * 5
    assert np.array_equal(folds[0][1], make_folds(rows_of(y=y), 5, stratify=True)[0][1])
    assert not np.array_equal(folds[0][1], make_folds(rows_of(y=y), 5, stratify=True, seed=1)[0][1])


def test_a_fold_column_is_followed_and_null_is_always_trained_on():
    folds = make_folds(rows_of(y=np.zeros(5), fold=["b", "a", None, "a", "b"]), "fold")
    assert [(list(a), list(b)) for a, b in folds] == [([0, 2, 4], [1, 3]), ([1, 2, 3], [0, 4])]


@pytest.mark.parametrize("cv", [4, GroupKFold(4)])
def test_no_group_is_split(cv):
    who = rng.integers(0, 30, 200) + 2**60
    folds = make_folds(rows_of(y=who % 2 * 1.0, who=who), cv, groups="who", stratify=True)
    assert len(folds) == 4
    assert not any(set(who[train]) & set(who[test]) for train, test in folds)


def test_a_splitter_that_splits_groups_is_refused():
    with pytest.raises(FsqlError, match="both sides"):
        make_folds(rows_of(y=np.zeros(20), who=np.arange(20) % 3), KFold(2), groups="who")


@pytest.mark.parametrize("cv", [4, TimeSeriesSplit(4)])
def test_training_rows_are_strictly_earlier(cv):
    day = rng.integers(0, 20, 300).astype(float)
    day[:9] = np.nan
    folds = make_folds(rows_of(y=np.zeros(300), day=day), cv, time="day")
    assert len(folds) == 4
    assert all(day[train].max() < day[test].min() for train, test in folds)


def test_panel_data_is_tested_on_other_groups_in_later_periods():
    who, month = np.divmod(np.arange(360), 12)
    rows = rows_of(y=np.zeros(360), who=who, month=[f"2026-{at + 1:02}" for at in month])
    folds = make_folds(rows, 3, groups="who", time="month")
    assert [(len(train), len(test)) for train, test in folds] == [(60, 30), (120, 30), (180, 30)]
    for train, test in folds:
        assert month[train].max() < month[test].min() and not set(who[train]) & set(who[test])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "cv must be"),
        ({"groups": "one"}, "'one'"),
        ({"time": "one"}, "'one'"),
        ({"time": "text"}, "cast"),
    ],
)
def test_impossible_folds_are_refused(options, message):
    with pytest.raises(FsqlError, match=message):
        make_folds(rows_of(y=np.zeros(4), one=[1] * 4, text=["1/2/24", "2/1/23"] * 2), **options)


def test_encoder_learns_from_training_rows_only():
    nan, inf = np.nan, np.inf
    x = np.array([[1, 0, 5], [3, 0, 6], [nan, 1, 7], [inf, 1, 8], [2, nan, 9], [2, nan, 9], [900, 2, nan]])
    encoder = Encoder.fit(rows_of(x, categorical=[1]), np.arange(6))
    assert list(encoder.source) == [0, 0, 1, 1, 1, 2, 2]
    assert list(encoder.columns_of([0, 2])) == [0, 1, 5, 6]
    expected = [
        [2, 1, 0, 1, 0, 7, 0],
        [2, 1, 0, 1, 0, 8, 0],
        [2, 0, 0, 0, 1, 9, 0],
        [900, 0, 0, 0, 0, 44 / 6, 1],
    ]
    np.testing.assert_allclose(encoder.transform(x, np.array([2, 3, 4, 6])), expected)


def test_one_hot_width_is_bounded():
    x = np.column_stack([np.arange(5000), np.arange(5000) % 500])
    assert list(np.bincount(Encoder.fit(rows_of(x, categorical=[0, 1])).source)) == [1, MOST_LEVELS]


def test_standardising_treats_weights_as_frequencies():
    x = np.column_stack([rng.normal(1e6, 3, 50), np.full(50, 0.1)])
    weights = rng.integers(1, 4, 50)
    expected = StandardScaler().fit(np.repeat(x, weights, axis=0)).transform(x)
    for scale in (1, 1e300):
        rows = rows_of(x * scale, weights=weights * 1.0)
        np.testing.assert_allclose(Encoder.fit(rows, standardise=True).transform(rows.x), expected, atol=1e-8)
