"""Life inside somebody else's process, and on somebody else's machine."""

import os
import platform
import shutil
import threading
import time

import joblib
import pytest
from numpy.testing import assert_array_equal

import fastmc.kernels
from fastmc import InputError
from fastmc.runtime.workers import Workers
from tests.contract.jobs import ESTIMATORS
from tests.helpers import ROOT, p_like, run_python


def test_a_model_in_read_only_memory(model, held_out, tmp_path):
    """As joblib hands it to its worker processes."""
    joblib.dump(model, tmp_path / "model")
    shared = joblib.load(tmp_path / "model", mmap_mode="r")
    assert shared.recommend(exclude=held_out).equals(model.recommend(exclude=held_out))
    assert_array_equal(p_like(shared.fold_in(held_out), held_out), p_like(model.fold_in(held_out), held_out))


def test_a_failure_stops_the_other_threads():
    started = []

    def work(task):
        started.append(task)
        if task == 5:
            raise KeyboardInterrupt
        sum(range(20_000))

    with pytest.raises(KeyboardInterrupt), Workers(2) as workers:
        workers.map(work, range(100_000))
    assert len(started) < 1000


@pytest.fixture
def install(tmp_path):
    """A copy of the package, and the environment in which Python finds it first."""
    for source, target in (fastmc, "fastmc"), (fastmc.kernels, "fastmc/kernels"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source.__path__[0], tmp_path / target, ignore=ignore, dirs_exist_ok=True)
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    return tmp_path / "fastmc/kernels", environment | {"PYTHONPATH": str(tmp_path)}


LOGIT = """
    import numpy as np
    from fastmc.kernels.factors import logits
    factors, rows, out = np.ones((1, 2, 16), np.float32), np.zeros(1, np.uint32), np.zeros((2, 1), np.float32)
    logits.pair_logits(factors, factors, rows, rows, *out)
    print(out[0, 0], len(logits.pair_logits.stats.cache_hits))
"""


def test_a_read_only_install_with_no_home_folder(install, train, tmp_path):
    kernels, environment = install
    for folder in [path for path in kernels.parent.rglob("") if path.is_dir()]:
        (folder / "__pycache__").touch()  # a file in each cache folder's place stops even root
    no_folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "TMPDIR"), str(kernels / "__pycache__"))
    work = tmp_path / "work"
    work.mkdir()
    train[:2000].to_csv(work / "ratings.csv", index=False)
    # The jobs write tables of different kinds to one file, which needs --force.
    commands = [f"{case.command} ratings.csv {case.flags} --force" for case in ESTIMATORS.values()]
    code = """
        import sys, fastmc
        from fastmc.cli import app
        for command in sys.argv[1:]:
            assert not app(command.split(), standalone_mode=False)
        print(fastmc.__file__)
    """
    before = sorted(kernels.parent.rglob("*"))
    printed = run_python(code, *commands, "recommend model.fastmc --top 1", env=environment | no_folders, cwd=work)
    assert printed.splitlines()[-1] == str(kernels.parent / "__init__.py")
    assert "user,item,rank" in printed
    assert sorted(kernels.parent.rglob("*")) == before


def test_the_cache_notices_an_edit_to_an_imported_file(install):
    kernels, environment = install
    assert [run_python(LOGIT, env=environment) for _ in range(2)] == ["16.0 0\n", "16.0 1\n"]
    source = (kernels / "simd/vector.py").read_text()
    (kernels / "simd/vector.py").write_text(source.replace("_FLOAT, _FLOAT(0.0), x", "_FLOAT, _FLOAT(1.0), x"))
    assert run_python(LOGIT, env=environment) == "17.0 0\n"


@pytest.mark.parametrize(("cpu", "features"), [("generic", ""), ("haswell", "+avx,+avx2,+fma")])
def test_the_kernels_on_other_processors(cpu, features, tmp_path):
    if features and platform.machine() != "x86_64":
        pytest.skip("AVX2 needs an x86 processor")
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    code = """
        import sys, pytest
        from fastmc.kernels.simd.tiles import HEIGHT
        assert HEIGHT == 4
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]]))
    """
    tests = (
        ROOT / "tests/kernels/test_factor_kernels.py",
        ROOT / "tests/kernels/test_likelihood_terms.py",
        ROOT / "tests/kernels/test_linalg_kernels.py",
        ROOT / "tests/kernels/test_counting_sort.py",
        ROOT / "tests/kernels/test_top_n_selection.py",
        f"{ROOT}/tests/estimators/test_gs1mc.py::test_predictions_come_close_to_the_truth",
    )
    assert " passed" in run_python(code, *tests, env=os.environ | target)


def test_a_failure_reaches_the_caller_through_nested_tasks():
    def fail_or_nest(task):
        if threading.current_thread() is threading.main_thread():
            while not workers.is_cancelled:
                time.sleep(0.01)
            return workers.map(abs, [1, 2])
        raise InputError("the cause")

    with pytest.raises(InputError, match="the cause"), Workers(3) as workers:
        workers.map(fail_or_nest, range(3))
