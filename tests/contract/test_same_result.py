"""Every estimator gives the same result however it is run, and leaves the process as it was."""

import copy
import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import threadpoolctl
from pandas.testing import assert_frame_equal

from tests.contract.jobs import CommandJob, PythonJob, fitted_rows
from tests.helpers import in_child


def test_threads_and_row_order_change_nothing(job, thumbs):
    data = thumbs[thumbs.user < 1300].assign(rating=thumbs.rating * 2 + thumbs.user % 2)  # enough for several blocks
    assert_frame_equal(job.fit(data, n_jobs=1), job.fit(data.iloc[::-1], n_jobs=3), check_exact=True)


def test_python_and_the_command_line_agree(estimator, table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    in_python = PythonJob(estimator).fit(table, random_state=5)
    by_command = CommandJob(estimator).fit(table, random_state=5)
    assert_frame_equal(
        in_python, by_command.loc[in_python.index, in_python.columns], check_dtype=False, check_index_type=False
    )


def test_a_second_fit_starts_afresh_and_changes_no_input(estimator, table, thumbs):
    pairs = thumbs[["user", "item"]][:5000].to_numpy(copy=True)
    y = thumbs.rating[:5000].to_numpy(copy=True)
    before = copy.deepcopy((pairs, y, table))
    again = estimator.make().fit(pairs, y).fit(table)
    assert_frame_equal(estimator.rows(again), fitted_rows(estimator, table), check_exact=True)
    assert all(map(np.array_equal, before, (pairs, y, table)))


def test_silent_unless_asked(estimator, table, capfd, caplog):
    with caplog.at_level(logging.INFO, "fastmc"):
        fitted_rows(estimator, table)
    assert capfd.readouterr() == ("", "")
    assert {record.name for record in caplog.records} == {"fastmc"}


def test_fits_in_several_threads_agree_and_leave_blas_as_it_was(estimator, table):
    with threadpoolctl.threadpool_limits(3, "blas"):
        before = threadpoolctl.threadpool_info()
        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(lambda _: fitted_rows(estimator, table, n_jobs=2), range(3)))
        assert threadpoolctl.threadpool_info() == before
    alone = fitted_rows(estimator, table)
    for rows in results:
        assert_frame_equal(rows, alone, check_exact=True)


def test_a_fit_after_fork(job, thumbs):
    data = thumbs[thumbs.user < 1300]
    first = job.fit(data, n_jobs=2)
    assert in_child(lambda: assert_frame_equal(job.fit(data, n_jobs=2), first, check_exact=True)) == 0
