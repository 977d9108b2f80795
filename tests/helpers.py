"""Small helpers that tests in many folders share."""

import multiprocessing
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from fastmc import metrics

ROOT = Path(__file__).parent.parent
STORED = ROOT / "tests" / "stored"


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


def write_parquet(table, path):
    try:
        pyarrow.parquet.write_table(table, path)
    except pa.ArrowNotImplementedError as error:
        pytest.skip(f"This release of Arrow cannot write the table: {error}")
