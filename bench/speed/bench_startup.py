"""What starting up costs: imports, compilation and help."""

import os
import subprocess
import sys

import pytest

from bench.conftest import seconds
from bench.peers.release import old_python
from bench.speed.processes import command, python
from support.datasets import data_folder

OPTIONS = {"fit": ["--out", "model.fastmc"], "evaluate": []}


def job(name, interpreter, folder, *, is_cached=True):
    """A command on ML-100K. It runs in a new `folder`, where no clone hides a release."""
    folder.mkdir()
    environment = dict(os.environ)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its .pyc files
    if not is_cached:
        environment["NUMBA_CACHE_DIR"] = str(folder / "cache")
    arguments = [interpreter, "-m", "fastmc", name, (data_folder() / "ml-100k/u.data").resolve(), *OPTIONS[name]]
    return lambda: subprocess.run(arguments, check=True, capture_output=True, cwd=folder, env=environment)


@pytest.mark.parametrize("name", OPTIONS)
def test_a_command_beside_a_release(race, tmp_path, name):
    theirs = job(name, old_python(), tmp_path / "release")
    ours = job(name, sys.executable, tmp_path / "ours")
    race(f"ml-100k: fastmc {name}, the release over ours", ours, theirs, rounds=9)


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("side", ["ours", "the release"])
def test_the_first_command(report, tmp_path, name, side):
    interpreter = sys.executable if side == "ours" else old_python()
    run = job(name, interpreter, tmp_path / "job", is_cached=False)
    first_time = seconds(run)
    report(f"ml-100k: the first fastmc {name}, {side}", f"{first_time:.1f} s", f"the second takes {seconds(run):.2f} s")


def test_help(race):
    race("importing GS1MC over --help", lambda: command("--help"), lambda: python("-c", "from fastmc import GS1MC"))
