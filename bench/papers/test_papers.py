"""The rivals do their jobs on planted cases, and the command that redoes the papers runs."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import f1_score

from bench.papers import __main__ as command
from bench.papers import attacks, clustering, completers, completion, detectors, tables
from bench.papers.study import Study
from fastmc import CDMC, Ratings, generate_clustered_ratings, metrics
from support.cluster_scores import agreement
from support.datasets import data_folder


def cells_of(matrix, seen):
    users, items = np.nonzero(seen)
    return pd.DataFrame({"user": users, "item": items, "rating": matrix[users, items]})


@pytest.fixture(scope="module")
def bits():
    """Logits of rank 2, their draws as a matrix with NaN for the unseen, and as a frame."""
    random = np.random.default_rng(0)
    truth = random.uniform(-1.5, 1.5, (120, 2)) @ random.uniform(-1.5, 1.5, (2, 100))
    liked = (random.random(truth.shape) < expit(truth)).astype(int)
    seen = random.random(truth.shape) < 0.8
    return truth, np.where(seen, liked, np.nan), cells_of(liked, seen)


def logits(completed):
    return completed.users @ completed.items.T


@pytest.mark.parametrize(
    ("fit", "settings"),
    [
        (completers.trace_norm, {"penalty": 6}),
        (completers.exact_rank, {"rank": 2, "bound": 3}),
        (completers.ridge, {"rank": 2, "penalty": 1}),
    ],
)
def test_a_completer_recovers_planted_logits(bits, fit, settings):
    truth, _, train = bits
    assert ((logits(fit(train, **settings)) - truth) ** 2).sum() < 0.35 * (truth**2).sum()


@pytest.mark.parametrize(("penalty", "least_rank"), [(8, 2), (4, 15)])
def test_trace_norm_reaches_the_optimum_of_dense_proximal_steps(bits, penalty, least_rank):
    _, liked, train = bits
    dense = np.zeros(liked.shape)
    for _ in range(200):
        left, values, right = np.linalg.svd(dense + 4 * np.nan_to_num(liked - expit(dense)), full_matrices=False)
        dense = left * np.maximum(values - 4 * penalty, 0) @ right
    assert np.linalg.matrix_rank(dense) >= least_rank
    assert np.linalg.norm(logits(completers.trace_norm(train, penalty)) - dense) < 0.03 * np.linalg.norm(dense)


def test_exact_rank_keeps_its_rank_and_its_bound(bits):
    _, _, train = bits
    fitted = logits(completers.exact_rank(train, 2, 1))
    assert np.linalg.matrix_rank(fitted) == 2
    assert abs(fitted).max() == pytest.approx(1, abs=0.15)  # a penalty holds the bound only roughly


def test_an_unseen_id_gets_the_share_of_likes(bits):
    _, _, train = bits
    pairs = pd.DataFrame({"user": [999, 0], "item": [0, 999]})
    assert completers.ridge(train, 2, 1).predict_proba(pairs)[:, 1] == pytest.approx(train.rating.mean())


def test_tuning_takes_the_settings_that_predict_best(bits):
    _, _, train = bits
    cells = train.sample(frac=1, random_state=0)
    grid = [{"rank": rank, "penalty": 0.5} for rank in (1, 2, 12)]
    assert completion.tuned(completers.ridge, grid, [(cells[2000:], cells[:2000])])["rank"] == 2


def test_groups_beat_trace_norm_on_the_papers_matrix():
    train, held, cells = completion.planted((200, 800), 3, 0.25, 0)
    assert (len(train), len(held), cells.truth.abs().max()) == (40_000, 120_000, 1)
    grouped = completion.gs1mc(train, completion.planted_groups((200, 800)), solver="map", penalty=19)
    assert completion.relative_error(grouped, cells) < 0.7
    assert completion.relative_error(completers.trace_norm(train, 10), cells) > 0.9


@pytest.fixture(scope="module")
def tastes():
    """Stars from two tastes, with little noise."""
    random = np.random.default_rng(0)
    stars = 3 + random.choice([-1, 1], (300, 2)) @ random.uniform(-1, 1, (2, 200)) + random.normal(0, 0.2, (300, 200))
    return stars.round().clip(1, 5), random.random(stars.shape) < 0.7, np.arange(300) < 30


@pytest.mark.parametrize(
    ("scorer", "settings"),
    [
        (detectors.variable_selection, {"components": 2, "gaps": "mean"}),
        (detectors.reputation, {"rank": 4, "penalty": 1}),
    ],
)
def test_a_rival_finds_users_who_rate_at_random(tastes, scorer, settings):
    stars, seen, fakes = tastes
    stars = np.where(fakes[:, None], np.random.default_rng(1).integers(1, 6, stars.shape), stars)
    assert metrics.auc(fakes, scorer(Ratings.from_frame(cells_of(stars, seen)), **settings)) > 0.99


def test_robust_pca_finds_one_turned_rating(tastes):
    stars, seen, fakes = tastes
    stars = stars.copy()
    stars[fakes, np.where(seen, stars, np.inf)[fakes].argmin(axis=1)] = 5
    assert metrics.auc(fakes, detectors.robust_pca(Ratings.from_frame(cells_of(stars, seen)), 0.35)) > 0.99


@pytest.mark.parametrize("gaps", ["zero", "mean"])
def test_variable_selection_matches_a_dense_eigendecomposition(tastes, gaps):
    stars, seen, _ = tastes
    full = np.where(seen, stars, 0 if gaps == "zero" else np.nan)
    z = np.nan_to_num((full - np.nanmean(full, axis=1, keepdims=True)) / np.nanstd(full, axis=1, keepdims=True))
    weights = (np.linalg.eigh(z @ z.T)[1][:, -2:] ** 2).sum(axis=1)
    scores = detectors.variable_selection(Ratings.from_frame(cells_of(stars, seen)), 2, gaps)
    assert scores == pytest.approx(-weights, abs=1e-8)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=1, max_size=20))
def test_the_best_threshold_beats_every_other(users):
    attackers, scores = map(np.array, zip((True, 3), *users, strict=True))
    best, threshold = attacks.best_threshold(attackers, scores)
    assert best == pytest.approx(f1_score(attackers, scores >= threshold))
    assert best == pytest.approx(max(f1_score(attackers, scores > score) for score in set(scores)))


def test_the_rounds_are_those_of_cdmc():
    train = generate_clustered_ratings(observed=0.05).ratings
    model, clusters = next(itertools.islice(clustering.rounds(train, 1), 3, None))
    whole = CDMC(clustering.COUNT, clustering.COUNT, method="ssc", max_iter=3, random_state=1).fit(train)
    assert model.loss_curve_[-1] == pytest.approx(whole.loss_curve_[-1])
    for kind, final_clusters in clustering.clusters_of(whole).items():
        assert agreement(final_clusters, clusters[kind]) == pytest.approx(1)


def test_a_table_has_means_and_standard_errors_and_marks_quotes():
    runs = pd.DataFrame({"method": "ours", "case": "a", "error": [1, 3]})
    table = tables.markdown("Error", tables.means(runs, "error", 1), pd.DataFrame({"a": {"theirs": "5"}}))
    assert table == "| Error | a |\n|---|---|\n| ours | 2.0 ± 1.0 |\n| *Quoted: theirs* | 5 |"


def test_saved_runs_are_reused_only_on_request(tmp_path):
    Study(tmp_path).runs("case", [{"x": 1}])
    assert Study(tmp_path, reuse=True).runs("case", [{"x": 2}]).x.item() == 1
    assert Study(tmp_path).runs("case", [{"x": 3}]).x.item() == 3


@pytest.mark.parametrize(("arguments", "cause"), [(["table-9"], "no experiment 'table-9'"), ([], "set FASTMC_DATA")])
def test_the_command_names_what_is_wrong(arguments, cause, monkeypatch, capsys):
    monkeypatch.delenv("FASTMC_DATA", raising=False)
    with pytest.raises(SystemExit):
        command.main(arguments)
    assert cause in capsys.readouterr().err


def test_one_experiment_needs_no_data_and_changes_only_its_table(tmp_path, monkeypatch):
    monkeypatch.delenv("FASTMC_DATA", raising=False)
    before = command.PAGE.read_text("utf-8")
    command.main(["synthetic", "--quick", "--runs", str(tmp_path)])
    after = (tmp_path / "quick/papers.md").read_text("utf-8")
    assert command.PAGE.read_text("utf-8") == before != after
    assert command.with_table(after, "synthetic", "") == command.with_table(before, "synthetic", "")


def test_the_quick_setting_writes_every_table_and_figure_of_the_page(tmp_path):
    data_folder()
    command.main(["--quick", "--runs", str(tmp_path)])
    pages = [path.read_text("utf-8") for path in (command.PAGE, tmp_path / "quick/papers.md")]
    for full, quick in zip(*(re.findall("-->(.*?)<!-- end -->", page, re.DOTALL) for page in pages), strict=True):
        assert " ± " in quick
        assert quick != full
    pictures = {f"papers/{path.name}" for path in (tmp_path / "quick/papers").iterdir()}
    assert pictures == set(re.findall(r"!\[.*?\]\((.*?)\)", pages[0]))
