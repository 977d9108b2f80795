"""A released fastmc as a peer, in a process of its own. FASTMC_OLD_PYTHON names the interpreter that has it."""

import json
import os
import subprocess

import pandas as pd
import pytest

# It reads a request from each line, and answers with the seconds of a fit and its held-out log-loss.
_SERVER = """
import functools, json, sys, time
import pandas as pd
import fastmc

read = functools.lru_cache(maxsize=1)(pd.read_pickle)
for line in sys.stdin:
    path, parameters = json.loads(line)
    train, test, liked = read(path)
    started = time.perf_counter()
    model = fastmc.GS1MC(**parameters).fit(train)
    seconds = time.perf_counter() - started
    print(json.dumps([seconds, fastmc.metrics.log_loss(liked, model.predict_proba(test)[:, 1])]), flush=True)
    del model
"""


def old_python():
    if "FASTMC_OLD_PYTHON" not in os.environ:
        pytest.skip("needs a released fastmc: set FASTMC_OLD_PYTHON to the interpreter that has it")
    return os.environ["FASTMC_OLD_PYTHON"]


class Release:
    """Use it in a `with` block. `folder` is for the copies of the splits."""

    def __init__(self, folder):
        self._folder = folder
        self._n_splits = 0
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([old_python(), "-c", _SERVER], text=True, cwd=folder, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.__exit__(*error)
        self._path().unlink(missing_ok=True)

    def use(self, split):
        self._path().unlink(missing_ok=True)
        self._n_splits += 1
        pd.to_pickle((split.train, split.test, split.liked), self._path())

    def fit(self, **parameters):
        """The seconds of a fit to the split in use, and its held-out log-loss."""
        print(json.dumps([str(self._path()), parameters]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def _path(self):
        return self._folder / f"split-{self._n_splits}.pickle"
