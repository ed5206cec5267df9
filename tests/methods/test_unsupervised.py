import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import linalg
from scipy.spatial.distance import cdist, pdist
from sklearn.linear_model import lars_path

import fsql
from fsql.methods.unsupervised.mcfs import _wide_path
from fsql.methods.unsupervised.spectrum import smoothest
from fsql.methods.unsupervised.trace_ratio import Problem
from fsql_udfs.common.errors import FsqlError
from fsql_udfs.graphs.graph import neighbour_graph
from fsql_udfs.graphs.laplacian import laplacian_scores
from fsql_udfs.graphs.nearest import nearest_rows
from fsql_udfs.graphs.points import as_points

METHODS = ["laplacian", "mcfs", "track"]


def table(x, **more):
    return pa.table({**{f"f{at}": column for at, column in enumerate(np.transpose(x))}, **more})


def rank(source, method, **options):
    return fsql.Client().rank(source, method=method, **options)


def in_order(result):
    return np.array([result.scores[f"f{at}"] for at in range(len(result.scores))], float)


def best(result, count=2):
    return set(list(result.scores)[:count])


def planted(seed, size=300, clusters=3, noise=18, radius=5):
    """Clusters on a circle in the last two columns, which are uncorrelated; the rest is noise."""
    random = np.random.default_rng(seed)
    angles = 2 * np.pi * random.integers(clusters, size=size) / clusters + 0.3
    x = random.normal(size=(size, noise + 2))
    x[:, -2:] += radius * np.column_stack([np.cos(angles), np.sin(angles)])
    return x


def standardised(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def dense_graph(x, kernel="heat", k=5):
    if kernel == "cosine":
        x = x / np.linalg.norm(x, axis=1, keepdims=True)
    distances = -x @ x.T if kernel in ("dot", "cosine") else cdist(x, x)
    np.fill_diagonal(distances, np.inf)
    joined = distances <= np.sort(distances, axis=1)[:, k - 1, None]
    weights = {"heat": np.exp(-(distances**2) / (2 * pdist(x).mean() ** 2)), "binary": 1}
    return (joined | joined.T) * weights.get(kernel, np.maximum(-distances, 0))


@pytest.mark.parametrize("by_product", [False, True])
@pytest.mark.parametrize("kind", ["normal", "offset", "outlier", "lattice"])
def test_neighbours_are_exact(kind, by_product):
    x = np.random.default_rng(0).normal(size=(1700, 6))
    x = {"normal": x, "offset": x + 1e4, "outlier": np.vstack([x, [1e7] * 6]), "lattice": x.round()}[kind]
    distances = -x @ x.T if by_product else cdist(x, x, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    assert np.array_equal(nearest_rows(x, 4, by_product)[0], np.argsort(distances, kind="stable")[:, :4])


@pytest.mark.parametrize("standardise", [True, False])
@pytest.mark.parametrize("kernel", ["heat", "binary", "dot", "cosine"])
def test_laplacian_follows_the_definition(kernel, standardise):
    x = planted(0, noise=4) * np.arange(1, 7) + 2
    weights = dense_graph(standardised(x) if standardise else x, kernel, k=7)
    degrees = weights.sum(axis=1)
    centred = x - degrees @ x / degrees.sum()
    expected = 1 - np.diag(centred.T @ weights @ centred) / (degrees @ centred**2)
    result = rank(table(x), "laplacian", kernel=kernel, neighbors=7, standardise=standardise)
    assert in_order(result) == pytest.approx(expected, rel=1e-8)
    assert list(result.scores.values()) == sorted(result.scores.values())


def test_scikit_features_laplacian_scores_on_coil20(reference_data):
    options = {"standardise": False, "width": 1, "self_loops": True, "exclude": ["label"]}
    result = rank(reference_data / "COIL20.parquet", "laplacian", **options)
    published = [0.01269462, 0.00637613, 0.00333286, 0.0123851, 0.01271441, 0.01269681]
    assert in_order(result)[[0, 1, 2, -3, -2, -1]] == pytest.approx(published, abs=1e-8)
    order = list(result.scores)
    assert order[:3] + order[-3:] == ["f34", "f65", "f966", "f28", "f963", "f996"]


VALUES = st.sampled_from([0.0, -0.0, 1.0, 2.0, 0.1, np.nan, np.inf, 1e300, -1.7e308, 5e-324])
MATRICES = arrays(float, st.tuples(st.integers(1, 25), st.integers(1, 4)), elements=VALUES, fill=st.nothing())


@given(MATRICES, st.integers(0, 9))
def test_laplacian_ignores_row_order_and_matches_the_client(x, seed):
    scores = laplacian_scores(x.T.copy(), np.ones(len(x)))
    assert not np.any((scores < 0) | (scores > 2 + 1e-12))
    shuffled = np.random.default_rng(seed).permutation(x)
    assert np.array_equal(laplacian_scores(shuffled.T.copy(), np.ones(len(x))), scores, equal_nan=True)
    assert np.array_equal(in_order(rank(table(x), "laplacian")), scores, equal_nan=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["mcfs", "track"])
@given(x=MATRICES, kernel=st.sampled_from(["heat", "dot"]))
def test_tiny_wild_tables_give_finite_scores(method, x, kernel):
    scores = rank(table(x), method, kernel=kernel).scores
    for column, score in zip(x.T, (scores[f"f{at}"] for at in range(x.shape[1])), strict=True):
        assert (score is None) if len(set(column[np.isfinite(column)])) < 2 else (0 <= score < np.inf)


def test_mcfs_follows_the_definition_whatever_the_signs():
    from sklearn.linear_model import lars_path

    x = standardised(planted(1, noise=8, radius=2))
    weights = dense_graph(x)
    degrees = np.diag(weights.sum(axis=1))
    vectors = linalg.eigh(degrees - weights, degrees)[1][:, 1:4] * np.sqrt(degrees.sum())
    expected = np.max([np.abs(lars_path(x, y, method="lasso")[2][:, 4]) for y in vectors.T], axis=0)
    for sign in (1, -1):
        result = fsql.Client().select(table(sign * x), method="mcfs", clusters=3, k=4)
        assert in_order(result) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("shape", ["pieces", "cloud", "line"])
def test_eigenvectors_match_a_dense_solver(shape):
    x = {
        "pieces": planted(0, 600, noise=0, radius=30),
        "cloud": planted(0, 600),
        "line": np.linspace(0, 1, 1500)[:, None] ** 1.1,
    }[shape]
    graph = neighbour_graph(as_points(x))
    weights = np.zeros((len(x), len(x)))
    weights[graph.heads, graph.tails] = weights[graph.tails, graph.heads] = graph.weights
    degrees = weights.sum(axis=1)
    values, vectors = smoothest(graph, len(x), 6)
    laplacian = np.diag(degrees) - weights
    expected = linalg.eigvalsh(laplacian / np.sqrt(np.outer(degrees, degrees)), subset_by_index=(1, 6))
    assert values == pytest.approx(expected, abs=1e-8)
    assert laplacian @ vectors == pytest.approx(degrees[:, None] * vectors * values, abs=1e-3)
    assert (vectors.T * degrees) @ vectors / degrees.sum() == pytest.approx(np.eye(6), abs=1e-6)
    assert degrees @ vectors == pytest.approx(0, abs=1e-4)


def test_crowded_eigenvalues_on_a_graph_too_thick_to_factor():
    cloud = np.random.default_rng(0).normal(size=(3000, 12))
    thread = np.outer(np.linspace(0, 30, 1500), np.ones(12))
    graph = neighbour_graph(as_points(np.vstack([cloud, thread])))
    values, vectors = smoothest(graph, 4500, 3)
    roughness = graph.weights @ (vectors[graph.heads] - vectors[graph.tails]) ** 2 / (2 * graph.weights.sum())
    assert roughness == pytest.approx(values, abs=1e-9)
    assert values.max() < 0.002


def test_many_categories_keep_their_commonest_levels(monkeypatch):
    monkeypatch.setattr("fsql.methods.unsupervised.points._LEVEL_CELLS", 300 * 4)
    x = planted(0, noise=2)
    codes = np.digitize(x[:, 2], np.quantile(x[:, 2], [0.02, 0.2, 0.45, 0.5, 0.7]))
    rare_as_unique = np.where(np.isin(codes, [0, 3]), 10 + np.arange(300), codes)
    first, second = (rank(table(x, text=text.astype(str)), "laplacian") for text in (codes, rare_as_unique))
    assert first.scores == pytest.approx(second.scores)


def test_track_without_a_penalty_finds_fishers_discriminant():
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    random = np.random.default_rng(0)
    groups = random.integers(2, size=400)
    x = (random.normal(size=(400, 5)) + 12 * np.outer(groups, [1, 0, 0, 0, 0])) @ random.normal(size=(5, 5))
    problem = Problem.of(x, np.ones(400), clusters=2, dimensions=1, gamma=1e-12)
    fit = problem.descend(problem.start(groups), 50)
    direction = LinearDiscriminantAnalysis().fit(x, groups).coef_[0]
    assert abs(direction @ problem.axes @ fit.projection) / np.linalg.norm(direction) == pytest.approx(1)
    along = x @ direction
    within = sum(np.sum(groups == group) * along[groups == group].var() for group in (0, 1))
    assert fit.objective == pytest.approx(within / (400 * along.var()))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "design", [{}, {"size": 600, "clusters": 4}, {"clusters": 6, "noise": 6, "radius": 9}]
)
def test_planted_clusters_are_found_on_nine_seeds_of_ten(method, design):
    found = 0
    for seed in range(10):
        x = planted(seed, **design)[:, ::-1]
        x = np.roll(x, 3, axis=1)
        found += set(fsql.Client().select(table(x), method=method, k=2).selected) == {"f3", "f4"}
    assert found >= 9


def test_mcfs_beats_random_columns_on_isolet(reference_data):
    from sklearn.cluster import KMeans
    from sklearn.metrics import normalized_mutual_info_score

    isolet = pq.read_table(reference_data / "Isolet.parquet")

    def quality(names):
        groups = KMeans(26, n_init=2, random_state=0).fit_predict(
            np.column_stack(isolet.select(names).columns)
        )
        return normalized_mutual_info_score(isolet["label"], groups, average_method="max")

    chosen = fsql.Client().select(isolet, method="mcfs", k=50, exclude=["label"]).selected
    random = np.random.default_rng(0)
    by_chance = [quality(random.choice(617, 50, replace=False).tolist()) for _ in range(3)]
    assert quality(chosen) > max(by_chance) + 0.03


@pytest.mark.parametrize("method", METHODS)
class TestSpoilers:
    x = planted(5, noise=6)

    def test_repeated_rows(self, method):
        plain = rank(table(self.x), method).scores
        assert rank(table(np.repeat(self.x, 8, axis=0)), method).scores == pytest.approx(plain)
        assert rank(table(np.vstack([self.x, *[self.x[:1]] * 900])), method).scores == pytest.approx(plain)

    def test_constant_and_repeated_columns(self, method):
        noise = self.x[:, 0]
        extra = {"same": [0.1] * 300, "twin": noise, "scaled": 7 - 3 * noise, "single": noise.astype("f4")}
        result = rank(table(self.x, **extra), method)
        assert best(result) == {"f6", "f7"}
        notes = {row.feature: row.note for row in result.ranking if row.note}
        assert notes == {"same": "constant"} | dict.fromkeys(["twin", "scaled", "single"], "duplicate of f0")
        assert result.ranking[-1].feature == "same"

    @pytest.mark.parametrize("clusters", [3, 30])
    def test_a_graph_in_pieces(self, method, clusters):
        random = np.random.default_rng(0)
        centres = random.normal(size=(clusters, 6))[np.arange(900) % clusters]
        x = np.column_stack([random.normal(size=900), centres + random.normal(size=(900, 6)) / 100])
        assert "f0" not in best(rank(table(x), method), 3)

    def test_more_columns_than_rows(self, method):
        random = np.random.default_rng(0)
        x = random.normal(size=(60, 150))
        x[:30, 140:] += 6
        assert best(rank(table(x), method), 1) < {f"f{at}" for at in range(140, 150)}

    def test_text_dates_and_nulls(self, method):
        random = np.random.default_rng(0)
        holes = np.where(random.random(self.x.shape) < 0.03, np.nan, self.x)
        raw = {
            "id": [f"r{at}" for at in range(300)],
            "empty": pa.nulls(300, pa.float64()),
            "day": pa.array(random.integers(3000, size=300).astype("datetime64[D]")),
            "side": np.where(self.x[:, 6] > 2, "east", np.where(self.x[:, 7] > 0, "north", None)),
        }
        result = rank(table(holes, **raw), method)
        assert best(result, 1) < {"side", "f6", "f7"}
        assert all(result.scores[name] is not None for name in ("day", "side", "f0"))
        assert list(result.scores.items())[-2:] == [("id", None), ("empty", None)]

    def test_text_that_has_nothing_to_do_with_the_clusters(self, method):
        random = np.random.default_rng(0)
        text = {"sex": random.choice(["f", "m"], 300), "shop": random.choice(list("abcd"), 300)}
        assert best(rank(table(self.x, **text), method)) == {"f6", "f7"}

    def test_weights_are_frequencies(self, method):
        weights = np.random.default_rng(0).integers(4, size=300)
        weighted = rank(table(self.x, w=weights), method, weight="w").scores
        assert weighted == pytest.approx(rank(table(np.repeat(self.x, weights, axis=0)), method).scores)
        assert weighted != pytest.approx(rank(table(self.x[weights > 0]), method).scores)

    def test_sampling_is_reported_and_repeats(self, method):
        first, second = (rank(table(self.x), method, max_rows=200, seed=3) for _ in range(2))
        assert (first.rows, first.sampled_from, first.scores) == (200, 300, second.scores)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("laplacian", {"kernel": "cold"}),
        ("laplacian", {"neighbors": 0}),
        ("laplacian", {"width": 1, "kernel": "binary"}),
        ("laplacian", {"width": 1e-9}),
        ("laplacian", {"standardise": "maybe"}),
        ("mcfs", {"clusters": "many"}),
        ("track", {"clusters": 1}),
        ("track", {"gamma": -1}),
    ],
)
def test_bad_options_are_named(method, options):
    with pytest.raises(FsqlError, match=next(iter(options))):
        rank(table(planted(0)), method, **options)


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_lasso_path_is_that_of_all_columns(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(60, 900)) + 2 * rng.normal(size=(60, 1))  # so that a column's own fit says little
    target = x[:, 0] - x[:, 1] + 0.5 * x[:, 2] + rng.normal(size=60)
    assert _wide_path(x, target, 9) == pytest.approx(lars_path(x, target, method="lasso", max_iter=9)[2])
