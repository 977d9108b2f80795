"""What starting up costs: imports, compilation and help."""

import os

from bench.conftest import seconds
from bench.speed.processes import DEPENDENCIES, command, python
from support.datasets import data_folder


def fit_command(folder, **options):
    return lambda: command("fit", data_folder() / "ml-100k/u.data", "--out", folder / "model", **options)


def test_a_whole_command(race, tmp_path):
    figure = "ml-100k: fastmc fit over importing its dependencies"
    race(figure, lambda: python("-c", DEPENDENCIES), fit_command(tmp_path))


def test_compilation(report, tmp_path):
    fit = fit_command(tmp_path, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})
    first_time = seconds(fit)
    second_time = seconds(fit)
    report("compiling for the first fit", f"{first_time - second_time:.1f} s")


def test_help(race):
    race("importing GS1MC over --help", lambda: command("--help"), lambda: python("-c", "from fastmc import GS1MC"))
