import multiprocessing
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from fastmc import metrics
from fastmc.completion.grades import level_table
from fastmc.completion.side import Side
from fastmc.data.rows import SparseRows, offsets


def frame(*rows, columns=("user", "item", "rating")):
    return pd.DataFrame(list(rows), columns=list(columns))


def triples(ratings):
    return list(ratings.to_frame().itertuples(index=False, name=None))


def p_like(model, pairs, **options):
    return model.predict_proba(pairs, **options)[:, 1]


def loss(model, test, like_at=4):
    return metrics.log_loss((test.rating >= like_at).to_numpy(), p_like(model, test, allow_unknown=True))


def folded_in_batches(model, ratings, n_calls):
    for rows in np.array_split(np.arange(len(ratings)), n_calls):
        model = model.fold_in(ratings.iloc[rows], allow_unknown=True)
    return model


def run_python(code, *arguments, timeout=300, **options):
    """The output of a fresh interpreter."""
    code = "import sys; del sys.path[0]\n" + textwrap.dedent(code)  # as -P does, from Python 3.11
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def in_child(function):
    """The exit status of a forked process that calls `function`: 0 if that returns, or minus a fatal signal."""
    process = multiprocessing.get_context("fork").Process(target=function, daemon=True)
    process.start()
    process.join(300)
    process.kill()
    return process.exitcode


def random_rows(random, n_rows, n_columns, n_levels):
    """Rows of every length from empty to full."""
    rows, columns = np.nonzero(random.random((n_rows, n_columns)) < np.linspace(0, 1, n_rows)[:, None])
    codes = random.integers(n_levels, size=len(rows), dtype=np.uint8)
    return SparseRows(offsets(np.bincount(rows, minlength=n_rows)), columns.astype(np.uint32), codes, n_columns)


def random_side(random, kind, n_rows, rank):
    side = Side.blank(kind, n_rows, rank)
    shape = n_rows, side.free.sum()
    side.means[:, side.free] = random.normal(0, 1.2 / rank**0.25, shape)
    side.variances[:, side.free] = random.uniform(0.01, 0.2, shape) / rank**0.5
    side.prior_means[:, side.free] = random.normal(0, 0.1, shape)
    side.precision[side.free] = random.uniform(0.5, 8, shape[1])
    side.tightness[:], side.shifts[:] = random.uniform(0.3, 2, n_rows), random.normal(0, 0.3, (n_rows, 2))
    return side


def random_problem(seed, rank, n_dislike_grades=1, n_like_grades=1, shape=(12, 150)):
    """Users, items, the users' ratings and a table of levels."""
    random, n_levels = np.random.default_rng(seed), n_dislike_grades + n_like_grades
    users, items = random_side(random, "user", shape[0], rank), random_side(random, "item", shape[1], rank)
    table = level_table(random.integers(1, 9, n_levels), n_dislike_grades)
    return users, items, random_rows(random, *shape, n_levels), table


def write_parquet(table, path):
    try:
        pyarrow.parquet.write_table(table, path)
    except pa.ArrowNotImplementedError as error:
        pytest.skip(f"This release of Arrow cannot write the table: {error}")
