"""No failure, damage or signal costs a file or gives a wrong answer, whichever the estimator."""

import contextlib
import os
import resource
import signal
import sys
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest
from numba.extending import is_jitted

import fastmc
from fastmc import InputError
from fastmc.runtime.workers import Workers
from tests.contract.jobs import CommandJob, PythonJob, command, for_recommenders, written_files
from tests.helpers import in_child
from tests.mishaps import check_old_files_survive, damaged_copies, flipped

for_each_failure = pytest.mark.parametrize("is_killed", [False, True], ids=["full disk", "kill"])


@for_each_failure
def test_an_old_file_survives(job, table, is_killed):
    job.fit(table)
    assert written_files() or (isinstance(job, PythonJob) and not job.estimator.recommends)
    check_old_files_survive(lambda: job.fit(table), list(map(Path, written_files())), is_killed)


@for_each_failure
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


def forbid_kernels():
    modules = [module for name, module in sys.modules.items() if name.startswith("fastmc.kernels.")]
    for module in modules:
        for name, member in list(vars(module).items()):
            if is_jitted(member):
                setattr(module, name, lambda *_: pytest.fail("A kernel was called."))


@for_recommenders
def test_a_damaged_model_is_an_error_under_a_memory_cap_and_reaches_no_kernel(job, table):
    job.fit(table)
    path = Path("model.fastmc")

    def load():
        return command("recommend model.fastmc") if isinstance(job, CommandJob) else fastmc.load(path)

    def load_each():
        room = psutil.Process().memory_info().vms + (256 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
        forbid_kernels()
        for content in damaged_copies(path.read_bytes()):
            path.write_bytes(content)
            with pytest.raises(InputError, match=r"model\.fastmc is damaged, or is not a fastmc model"):
                load()

    assert in_child(load_each) == 0


@for_recommenders
def test_any_flipped_bit_is_an_error_or_harmless(estimator, table, tmp_path):
    """Some of the archive's own bytes, such as dates, carry no checksum and mean nothing."""
    path = tmp_path / "model"
    estimator.make().fit(table).save(path)
    whole = path.read_bytes()
    random = np.random.default_rng(0)
    for offset in [*range(0, 60, 3), *range(whole.index(b"PK\x01\x02"), len(whole), 7)]:
        path.write_bytes(flipped(whole, offset, int(random.integers(8))))
        with contextlib.suppress(InputError):
            fastmc.load(path).save(path)
            assert path.read_bytes() == whole


@for_recommenders
def test_a_model_file_is_arrays_and_json(job, table):
    job.fit(table)
    with zipfile.ZipFile("model.fastmc") as archive, np.load("model.fastmc", allow_pickle=False) as arrays:
        assert b'"format": ' in archive.read("fastmc.json")
        assert all(isinstance(arrays[name], np.ndarray) for name in arrays if name != "fastmc.json")
        assert len(arrays["history_items"]) == len(table)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_a_signal_stops_the_job_at_its_next_step(job, table, monkeypatch, number):
    steps = []
    real_map = Workers.map

    def counted(*arguments):
        steps.append(None)
        if len(steps) == stop_at:
            os.kill(os.getpid(), number)
        return real_map(*arguments)

    def fit():
        steps.clear()
        with pytest.raises((KeyboardInterrupt, SystemExit)) as stop:
            job.fit(table, random_state=1)
        assert len(steps) == stop_at
        sys.exit(getattr(stop.value, "code", 0))

    stop_at = 0
    monkeypatch.setattr(Workers, "map", counted)
    job.fit(table)
    before = written_files()
    status_in_python = 0 if number == signal.SIGINT else -number
    expected_status = 128 + number if isinstance(job, CommandJob) else status_in_python
    for stop_at in 1, len(steps) // 2:  # noqa: B007
        assert in_child(fit) == expected_status
        assert written_files() == before
