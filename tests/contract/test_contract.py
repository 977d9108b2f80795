"""What every estimator promises, through Python and through the command line. `tests/contract/jobs.py` lists them."""

import contextlib
import copy
import logging
import os
import resource
import signal
import sys
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse
import threadpoolctl
from numba.extending import is_jitted
from pandas.testing import assert_frame_equal

import fastmc
from fastmc import InputError, Ratings
from fastmc.runtime import memory
from fastmc.runtime.workers import Workers
from tests.contract.jobs import ESTIMATORS, CommandJob, PythonJob, command
from tests.helpers import frame, in_child
from tests.mishaps import check_old_files_survive, damaged_copies, flipped

PREDICTORS = [name for name, its in ESTIMATORS.items() if its.predicts]
predictors = pytest.mark.parametrize("estimator", PREDICTORS, indirect=True)


@pytest.fixture(params=ESTIMATORS)
def estimator(request):
    return ESTIMATORS[request.param]


@pytest.fixture(params=[PythonJob, CommandJob], ids=["python", "command"])
def job(request, estimator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return request.param(estimator)


@pytest.fixture(scope="module")
def table(stars):
    """Few enough stars for many fits."""
    return stars[stars.user.str.len() <= 3].reset_index(drop=True)


@pytest.fixture(scope="module")
def votes(table):
    return table.assign(rating=(table.rating >= 4).astype(int))


def result(estimator, *data, **options):
    return estimator.rows(estimator.make(**options).fit(*data))


def is_finite(rows):
    return np.isfinite(rows.filter(regex="^(score|probability|bias|factor|p_like)").to_numpy(float)).all()


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.suffix != ".csv"}


# What is a like


@pytest.mark.parametrize(
    ("options", "rule"), [({}, "above 3"), ({"like_at": 3}, "3 or more"), ({"like_at": "mean"}, "above 2.")]
)
@predictors
def test_the_rule_for_likes_is_told_and_stored(job, table, options, rule):
    job.fit(table.assign(rating=table.rating.where(table.index % 3 > 0, 1)), **options)
    assert f"1 to 5 in steps of 1; a like is {rule}" in job.told
    assert rule in str(fastmc.load("model.fastmc").scale_)


@predictors
def test_later_ratings_are_read_by_the_stored_rule(job, table):
    job.fit(table[500:], like_at=3)
    high = table[table.rating >= 2]
    test = high[:300]
    assert job.accuracy(test) == np.mean((job.predict(test).p_like > 0.5).to_numpy() == (test.rating >= 3))
    job.fit(high, init="model.fastmc")
    assert "1 to 5 in steps of 1; a like is 3 or more" in job.told
    with pytest.raises(InputError, match="contradicts init"):
        job.fit(table, init="model.fastmc", like_at=5)


@predictors
def test_later_ratings_are_read_by_the_stored_codes(job, votes):
    reverse = votes.assign(rating=1 - votes.rating)
    job.fit(reverse[500:], likes=[0], dislikes=[1])
    for _ in range(2):
        right = (job.predict(votes[:500]).p_like > 0.5).to_numpy() == votes.rating[:500].to_numpy()
        assert job.accuracy(reverse[:500]) == right.mean() > 0.65
        job.fit(reverse[500:], init="model.fastmc")


@pytest.mark.parametrize("rating", [0, 10, 3.5])
@predictors
def test_a_rating_off_the_scale_is_refused(job, table, rating):
    job.fit(table)
    more = frame(("u1", "i1", rating), ("u1", "i2", 1), ("u1", "i3", 5))
    for use in job.model.score, job.model.fold_in, job.accuracy, lambda data: job.fit(data, init="model.fastmc"):
        with pytest.raises(InputError, match=f"rating {rating} is off the model's scale"):
            use(more)


def test_codes_that_are_no_scale_are_refused_until_explained(job, table):
    codes = table.assign(rating=table.rating.map({1: 6, 2: 7, 3: 9, 4: 1, 5: 1}))
    counts = ", ".join(f"{code} ({count:,})" for code, count in codes.rating.value_counts().sort_index().items())
    with pytest.raises(InputError, match=r"look like codes.*likes=") as refusal:
        job.fit(codes)
    assert counts in str(refusal.value)
    job.fit(codes, like_at=7)
    assert counts in job.told
    plain = codes[codes.rating != 9].assign(rating=(codes.rating == 1).astype(int))
    assert_frame_equal(job.fit(codes, likes=[1], dislikes=[6, 7], missing=[9]), job.fit(plain))


def test_a_rating_of_0_is_an_observation(job, votes):
    job.fit(votes)
    assert f"0 ({(votes.rating == 0).sum():,}), 1 ({votes.rating.sum():,})" in job.told


def test_a_0_stored_in_a_sparse_matrix_is_one_too(estimator, thumbs):
    data = thumbs[thumbs.user < 60]
    matrix = scipy.sparse.csr_array((data.rating, (data.user, data.item)))
    assert_frame_equal(result(estimator, matrix), result(estimator, data))


def test_a_rule_that_leaves_no_likes_is_an_error(job, table):
    with pytest.raises(InputError, match="Every rating is a dislike"):
        job.fit(table, like_at=6)


def test_only_one_value_is_an_error(job, table):
    with pytest.raises(InputError, match="needs dislikes as well as likes"):
        job.fit(table.assign(rating=1))


# Cells


def test_the_last_rating_of_a_pair_counts(job, table):
    stale = table[:50].assign(rating=1)
    assert_frame_equal(job.fit(table), job.fit(pd.concat([stale, table])))
    assert "50 replaced" in job.told
    timed = table.assign(time=table.index + 1)
    assert_frame_equal(job.fit(timed), job.fit(pd.concat([timed, stale.assign(time=0)])))


def test_an_empty_rating_is_no_observation(job, table):
    assert_frame_equal(job.fit(table), job.fit(pd.concat([table, frame(("new", "i1", np.nan), ("u1", "i1", np.nan))])))
    assert "2 empty" in job.told


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((None, "i1", 1), "the user id is empty"),
        (("u1", " ", 1), "the item id is empty"),
        (("u1", "i1", np.inf), "the rating is infinite"),
        (("u1", "i1", "five"), 'the rating "five" is not a number'),
    ],
)
def test_a_bad_cell_is_an_error_with_its_line(job, table, row, message):
    with pytest.raises(InputError, match=rf"(row 7 \(counting from 0\)|line 9): {message}"):
        job.fit(pd.concat([table[:7], frame(row), table[7:]]))


@pytest.mark.parametrize(
    "ids", [[-(2**63), -1, 0, 2**63 - 1], [0, 7, 2**63, 2**64 - 1], ["007", "7", "NA", 'né, "x"']], ids=str
)
def test_ids_come_back_as_given_and_their_size_costs_nothing(job, votes, ids):
    four = votes[votes.user.isin(["u1", "u2", "u3", "u4"])]
    job.fit(four)  # compiling takes memory too
    tracemalloc.start()
    rows = job.fit(four.assign(user=np.array(ids, object)[four.user.str[1].astype(int) - 1]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sorted(rows.index.tolist()) == ids
    assert peak < 100e6


@predictors
def test_an_integer_finds_the_text_that_spells_it(job):
    job.fit(frame(("7.0", 1, 1), ("007", 1, 0), ("8", 2, 0), ("NA", 2, 1)))
    numbers = job.predict(frame((7, 1), (8, 2), columns=["user", "item"]))
    texts = job.predict(frame(("7", "1.0"), ("007", "1"), ("NA", "01"), ("08", "1"), columns=["user", "item"]))
    assert (numbers.user.tolist(), texts.user.tolist()) == ([7, 8], ["7", "007", "NA", "08"])
    assert [*numbers.unseen_user, *texts.unseen_user] == [False] * 5 + [True]
    assert [*numbers.unseen_item, *texts.unseen_item] == [False] * 4 + [True, False]
    assert numbers.p_like[0] == texts.p_like[0]


# Strangers, and tiny data


@predictors
def test_an_unseen_id_is_predicted_from_the_prior_and_marked(job, table):
    job.fit(table)
    pairs = frame(("new", "i1"), ("other", "i1"), ("u1", "new"), ("new", "new"), columns=["user", "item"])
    rows = job.predict(pairs)
    assert (rows.unseen_user.tolist(), rows.unseen_item.tolist()) == ([1, 1, 0, 1], [0, 0, 1, 1])
    assert rows.p_like[0] == rows.p_like[1]
    assert rows.p_like.between(0.02, 0.98).all()
    assert job.recommend(["new"], n=3).unseen_user.tolist() == [True] * 3


@pytest.mark.parametrize("kind", ["user", "item"])
@predictors
def test_a_query_of_only_strangers_is_a_mistake(job, table, kind):
    job.fit(table)
    strangers = pd.DataFrame({"user": "u1", "item": "i1", kind: [f"x{number}" for number in range(100)]})
    with pytest.raises(InputError, match=rf'None of the 100 {kind}s.*like "x\d+".*like "{kind[0]}0"'):
        job.predict(strangers)
    assert job.predict(strangers, allow_unknown=True)[f"unseen_{kind}"].sum() == 100
    assert len(job.predict(strangers[:99])) == 99


@pytest.mark.parametrize("estimator", ["GS1MC", "map"], indirect=True)
def test_groups_that_match_no_id_are_a_mistake(job, table):
    with pytest.raises(InputError, match=r'None of the 1 users of user_groups.*"ann".*"u0"'):
        job.fit(table, user_groups={"ann": "north"})
    assert is_finite(job.fit(table, user_groups={"ann": "north"}, allow_unknown=True))


SIDES = np.outer([1, -1] * 10, [1, 1, -1] * 10) > 0
LOPSIDED = {
    "two ratings": frame((0, 0, 0), (1, 1, 1)),
    "one user": frame(*[(0, item, item % 2) for item in range(9)]),
    "one item": frame(*[(user, 0, user % 2) for user in range(9)]),
    "empty rows": frame((0, 0, 1), (1, 0, np.nan), (2, 1, 0), (2, 2, np.nan)),
    "a row of only likes": frame((1, 0, 0), *[(0, item, 1) for item in range(30)]),
    "separable votes": Ratings.from_matrix(SIDES).to_frame(),
}


@pytest.mark.parametrize("case", LOPSIDED)
def test_tiny_or_lopsided_data_gives_sensible_results(job, case):
    data = LOPSIDED[case]
    rows = job.fit(data, **({"rank": 40} if job.estimator.predicts else {}))
    assert (sorted(rows.index), is_finite(rows)) == (sorted(set(data.dropna().user)), True)
    if job.estimator.predicts:
        p_like = job.predict(data).p_like
        assert p_like.between(1e-6, 1 - 1e-6).all()
        assert p_like[data.rating == 1].mean() >= p_like[data.rating == 0].mean() - 1e-3
        assert case != "separable votes" or job.model.score(data) == 1
    else:
        assert not rows.flagged.any()


@predictors
def test_too_few_items_make_a_shorter_list(job, table):
    job.fit(pd.concat([table, frame(*[("all", item, 5) for item in set(table.item)])]))
    lists = job.recommend(["u1", "all"], n=10**9)
    assert sorted(lists.item) == sorted(set(table.item) - set(table.item[table.user == "u1"]))
    assert set(lists.user) == {"u1"}


# The same result


def test_threads_and_row_order_change_nothing(job, thumbs):
    data = thumbs[thumbs.user < 1300].assign(rating=thumbs.rating * 2 + thumbs.user % 2)  # enough for several blocks
    assert_frame_equal(job.fit(data, n_jobs=1), job.fit(data.iloc[::-1], n_jobs=3), check_exact=True)


def test_both_doors_lead_to_one_result(estimator, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours, theirs = (door(estimator).fit(table, random_state=5) for door in (PythonJob, CommandJob))
    assert_frame_equal(ours, theirs[ours.columns].loc[ours.index], check_dtype=False, check_index_type=False)


def test_a_second_fit_starts_afresh_and_changes_no_input(estimator, table, thumbs):
    pairs, y = (data.to_numpy(copy=True) for data in (thumbs[["user", "item"]][:5000], thumbs.rating[:5000]))
    before = copy.deepcopy((pairs, y, table))
    again = estimator.make().fit(pairs, y).fit(table)
    assert_frame_equal(estimator.rows(again), result(estimator, table), check_exact=True)
    assert all(map(np.array_equal, before, (pairs, y, table)))


# Size


def test_a_job_too_large_is_refused_before_it_starts(job, table, monkeypatch):
    assert Ratings.from_frame(table).by_user.indptr.dtype == np.int64
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: 20 * len(table))  # enough to sort the ratings
    refusal = MemoryError if isinstance(job, PythonJob) else OSError  # the latter stands for exit code 1
    with pytest.raises(refusal, match=r"needs about [\d.]+ GB more memory, and [\d.]+ GB are free. (Use|Lower)"):
        job.fit(table)
    assert not files()


@predictors
def test_a_rank_past_the_limit_is_refused(job, table):
    with pytest.raises(InputError, match="rank must be a whole number from 1 to 256"):
        job.fit(table, rank=257)


# Files


failures = pytest.mark.parametrize("is_killed", [False, True], ids=["full disk", "kill"])


@failures
def test_an_old_file_survives(job, table, is_killed):
    job.fit(table)
    assert files() or (isinstance(job, PythonJob) and not job.estimator.predicts)
    check_old_files_survive(lambda: job.fit(table), list(map(Path, files())), is_killed)


@failures
@pytest.mark.parametrize(
    "line",
    [
        *(f"predict model.fastmc ratings.csv --out scores.{suffix}" for suffix in ("csv", "parquet", "jsonl")),
        "recommend model.fastmc --out lists.tsv",
        "evaluate ratings.csv --report page.html",
        "detect ratings.csv --report page.html",
        "cluster ratings.csv --report page.html",
        "simulate ratings.csv --no-detect --force --out attacked.csv",
    ],
)
def test_an_old_table_or_page_survives(model, table, tmp_path, monkeypatch, line, is_killed):
    monkeypatch.chdir(tmp_path)
    model.save("model.fastmc")
    table.to_csv("ratings.csv", index=False)
    command(line)
    check_old_files_survive(lambda: command(line), [Path(line.split()[-1])], is_killed)


@predictors
def test_a_damaged_model_is_an_error_under_a_memory_cap_and_reaches_no_kernel(job, table):
    job.fit(table)
    path = Path("model.fastmc")

    def load_each():
        room = psutil.Process().memory_info().vms + (256 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
        for module in [its for name, its in sys.modules.items() if name.startswith("fastmc.kernels.")]:
            for name in [name for name, its in vars(module).items() if is_jitted(its)]:
                setattr(module, name, lambda *_: pytest.fail("A kernel was called."))
        for content in damaged_copies(path.read_bytes()):
            path.write_bytes(content)
            with pytest.raises(InputError, match=r"model\.fastmc is damaged, or is not a fastmc model"):
                command("recommend model.fastmc") if isinstance(job, CommandJob) else fastmc.load(path)

    assert in_child(load_each) == 0


@predictors
def test_any_flipped_bit_is_an_error_or_harmless(estimator, table, tmp_path):
    """Some of the archive's own bytes, such as dates, carry no checksum and mean nothing."""
    estimator.make().fit(table).save(path := tmp_path / "model")
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for place in [*range(0, 60, 3), *range(whole.index(b"PK\x01\x02"), len(whole), 7)]:
        path.write_bytes(flipped(whole, place, int(random.integers(8))))
        with contextlib.suppress(InputError):
            fastmc.load(path).save(path)
            assert path.read_bytes() == whole


@predictors
def test_a_model_file_is_arrays_and_json(job, table):
    job.fit(table)
    with zipfile.ZipFile("model.fastmc") as archive, np.load("model.fastmc", allow_pickle=False) as arrays:
        assert b'"format": ' in archive.read("fastmc.json")
        assert all(isinstance(arrays[name], np.ndarray) for name in arrays if name != "fastmc.json")
        assert len(arrays["history_items"]) == len(table)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_stops_the_job_at_its_next_step(job, table, monkeypatch, number):
    steps, step = [], Workers.map

    def counted(*arguments):
        steps.append(None)
        if len(steps) == stop_at:
            os.kill(os.getpid(), number)
        return step(*arguments)

    def fit():
        steps.clear()
        with pytest.raises((KeyboardInterrupt, SystemExit)) as stop:
            job.fit(table, random_state=1)
        assert len(steps) == stop_at
        sys.exit(getattr(stop.value, "code", 0))

    stop_at = 0
    monkeypatch.setattr(Workers, "map", counted)
    job.fit(table)
    before, in_python = files(), {signal.SIGINT: 0, signal.SIGTERM: -number}
    for stop_at in 1, len(steps) // 2:  # noqa: B007
        assert in_child(fit) == (128 + number if isinstance(job, CommandJob) else in_python[number])
        assert files() == before


# Embedding


def test_silent_unless_asked(estimator, table, capfd, caplog):
    with caplog.at_level(logging.INFO, "fastmc"):
        result(estimator, table)
    assert capfd.readouterr() == ("", "")
    assert {record.name for record in caplog.records} == {"fastmc"}


def test_fits_in_several_threads_agree_and_leave_blas_as_it_was(estimator, table):
    with threadpoolctl.threadpool_limits(3, "blas"):
        before = threadpoolctl.threadpool_info()
        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(lambda _: result(estimator, table, n_jobs=2), range(3)))
        assert threadpoolctl.threadpool_info() == before
    alone = result(estimator, table)
    for rows in results:
        assert_frame_equal(rows, alone, check_exact=True)


def test_a_fit_after_fork(job, thumbs):
    data = thumbs[thumbs.user < 1300]
    first = job.fit(data, n_jobs=2)
    assert in_child(lambda: assert_frame_equal(job.fit(data, n_jobs=2), first, check_exact=True)) == 0
