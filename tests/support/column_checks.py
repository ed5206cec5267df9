"""What every engine must do with described columns, and with samples."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from sklearn.linear_model import LogisticRegression

import fsql


def described(rows=3000):
    rng = np.random.default_rng(11)
    x, store, u = rng.integers(0, 500, rows), rng.integers(0, 90, rows), rng.random(rows)
    coded = np.where(u < 0.03, -9, np.where(u < 0.06, -8, x))
    risk = (
        x / 250 + rng.normal(size=90)[store] + 3 * (coded == -9) - 3 * (coded == -8) + rng.logistic(size=rows)
    )
    days = [
        dt.date(1900, 1, 1) if one < 0.1 else dt.date(2026, 1, 1) + dt.timedelta(int(n))
        for one, n in zip(u, x, strict=True)
    ]
    return pa.table(
        {
            "x": coded,
            "single": np.where(u > 0.9, -999.9, x / 7).astype(np.float32),
            "store": store,
            "word": np.where(u < 0.05, "unknown", np.where(x < 250, "low", "high")),
            "day": days,
            "status": np.where(risk > 2.5, "churned", "stayed"),
            "amount": np.where(u > 0.95, -9, risk),
            "code": (store * 37) % 90,
            "w": rng.lognormal(size=rows),
            "rounded": np.round(risk / 4),  # holds both 0 and -0
        }
    )


def check_described_columns(client, source, in_order=True):
    """Each option gives what the same rows give when they are rewritten by hand.

    `tree`, and the folds of `ridge`, depend on the order of the rows, which a warehouse does not keep.
    """
    rows, local = described(), fsql.Client()

    def changed(**columns):
        return pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | columns)

    def nulled(name, value):
        return pc.if_else(pc.equal(rows[name], pa.scalar(value, rows[name].type)), None, rows[name])

    def agree(by_hand, target, method, features, plain=(), **options):
        found = client.rank(source, target, method, features=features, **options, **dict(plain))
        wanted = local.rank(by_hand, target, method, features=features, **dict(plain))
        assert found.scores == pytest.approx(wanted.scores, rel=1e-6)
        assert found.rows_skipped == wanted.rows_skipped
        return found

    x = rows["x"].to_numpy()
    measured = changed(
        x=pa.array(x, mask=x < 0),
        single=nulled("single", -999.9),
        word=nulled("word", "unknown"),
        amount=nulled("amount", -9),
    )
    for method in ("corr", "spearman", "linear", *["tree"] * in_order):
        features = ["x", "single", "word"][: 2 if method in ("corr", "spearman") else 3]
        agree(measured, "amount", method, features, missing=[-9, -8, -999.9, "unknown"])
    agree(
        changed(day=nulled("day", dt.date(1900, 1, 1))),
        "status",
        "auc",
        ["day"],
        missing={"day": "1900-01-01"},
    )

    # Deciles of the measurements, and a level for each code.
    with_codes = client.rank(source, "status", "chi2", features=["x"], missing={"x": [-9, -8]}).scores["x"]
    assert with_codes > local.rank(measured, "status", "chi2", features=["x"]).scores["x"] + 20

    as_text = changed(store=rows["store"].cast(pa.string()), code=rows["code"].cast(pa.string()))
    for method in ("relevance", "mrmr", "linear"):
        agree(as_text, "status", method, ["store", "x"], categorical=["store"])
    assert (
        agree(as_text, "code", "chi2", ["x", "word"], problem="classification").details["problem"]
        == "classification"
    )

    whole = changed(rounded=rows["rounded"].cast(pa.int64()))
    agree(whole, "status", "mi", ["rounded"], categorical=["rounded"])

    churned = changed(status=pc.equal(rows["status"], "churned"))
    for method in ("auc", "corr", "t_test"):
        assert (
            agree(churned, "status", method, ["single"], positive="churned").details["positive"] == "churned"
        )

    scaled = changed(w=pc.multiply(rows["w"], 1e-6))
    for method in ("relevance", "ridge" if in_order else "linear", "mrmr"):
        assert (
            agree(scaled, "amount", method, ["x", "word"], {"weight": "w"}).details["weight_kind"]
            == "sampling"
        )


def rare(rows=60_000):
    """A class of 0.5%, and counts of which a few hold most of the weight."""
    rng = np.random.default_rng(12)
    x = rng.normal(size=rows)
    heavy = np.arange(rows) % 5000 == 0
    y = rng.random(rows) < 1 / (1 + np.exp(5.8 - x))
    return pa.table({"x": x, "y": y.astype(int), "n": np.where(heavy, 20_000, 1 + np.arange(rows) % 3)})


def check_sample(client, source):
    """The model sees every row of the rare class and every heavy row, weighted back to the table's shares."""
    rows, seen = rare(), []

    class Spy(LogisticRegression):
        def fit(self, x, y, sample_weight=None):
            seen.append((y, sample_weight))
            return super().fit(x, y, sample_weight)

    y, counts = rows["y"].to_numpy(), rows["n"].to_numpy()
    for weight, weights in ((None, np.ones(len(y))), ("n", counts)):
        result = client.rank(
            source, "y", "model", estimator=Spy(), features=["x"], weight=weight, max_rows=4000
        )
        labels, drawn = seen.pop()
        assert (
            labels.sum() == y.sum() and len(labels) == result.rows <= 4000 and result.sampled_from == len(y)
        )
        assert np.average(labels, weights=drawn) == pytest.approx(np.average(y, weights=weights))
        whole = LogisticRegression().fit(rows["x"].to_numpy()[:, None], y, weights).coef_[0, 0]
        assert result.scores["x"] == pytest.approx(whole, rel=0.15)
    assert np.sort(drawn)[-12:].sum() / drawn.sum() == pytest.approx(240_000 / counts.sum(), rel=0.01)
