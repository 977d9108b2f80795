"""The detector on a store: its findings, its memory and its temporary files."""

import errno
import os
import shutil
import tempfile
import tracemalloc

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import fastmc
from fastmc import AttackDetector, InputError
from fastmc.attacks import timeline
from fastmc.attacks.timed_ratings import timed_frame, timed_frames
from fastmc.runtime import memory, scratch
from fastmc.runtime.workers import spans
from tests.attacks.shops import DAY, crowd, shop


@pytest.fixture
def store(tmp_path):
    return fastmc.prepare(shop(50, 90), tmp_path / "store")


def test_a_store_gives_the_findings_from_memory_and_leaves_no_file(tmp_path, monkeypatch):
    attack = fastmc.simulate_attack(
        shop(1500), kinds=("clone", "one_review", "copied", "camouflaged"), per_target=30, burst=0.003
    )
    ratings = pd.concat([timed_frame(attack.ratings), crowd([5]).eval("user = user + 9000")])  # the ring has no times
    store = fastmc.prepare(ratings, tmp_path / "store")
    known = {"known_fake": attack.attackers.index[:5], "known_genuine": range(5)}
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stored = AttackDetector(n_jobs=2).fit(store, **known)
    loaded = AttackDetector(n_jobs=1).fit(ratings, **known)
    for name in "users_", "ratings_", "items_", "item_scores_":
        assert_frame_equal(getattr(stored, name), getattr(loaded, name), check_exact=True)
    assert (stored.users_.kind == "fabricated").any()
    for kind in "bloc", "twin", "ring", "burst":
        assert stored.users_[f"{kind}_probability"].max() > 0.5
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
    assert not [area for area in psutil.Process().memory_maps() if area.path.startswith(f"{tmp_path}/#")]


def traced_peak(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_does_not_grow_with_the_ratings_of_a_store(store, tmp_path):
    """Both stores have the same users and items, and fill several blocks."""
    random = np.random.default_rng(0)
    detector = AttackDetector(n_jobs=1).fit(store, known_fake=[0])  # loads the kernels

    def peak_at(n_ratings):
        users, items = np.divmod(random.choice(2000 * 1000, n_ratings, replace=False), 1000)
        stars = random.integers(1, 6, n_ratings)
        rows = pd.DataFrame({"user": users, "item": items, "rating": stars, "time": random.random(n_ratings) * DAY})
        stored = fastmc.prepare(rows, tmp_path / "large")
        return traced_peak(lambda: detector.fit(stored, known_fake=[0]))

    assert peak_at(1_000_000) - peak_at(250_000) < 750_000


def test_targets_do_not_depend_on_the_blocks(monkeypatch):
    attack = fastmc.simulate_attack(shop(), kinds="camouflaged", per_target=5, direction="both")
    whole = AttackDetector().fit(attack.ratings).ratings_
    for module in "targets", "target_fit":
        monkeypatch.setattr(f"fastmc.attacks.signals.{module}.small_blocks", lambda counts: spans(len(counts), 7))
    in_blocks = AttackDetector().fit(attack.ratings).ratings_
    assert len(whole) > 100
    assert_frame_equal(*(table.set_index(["user", "item"]).sort_index() for table in (whole, in_blocks)))


def test_the_timeline_does_not_depend_on_its_parts(monkeypatch):
    random = np.random.default_rng(0)
    times = np.concatenate([random.normal(0, 10, 3000), random.uniform(200, 300, 20), [-400, np.nan, 1e308]])
    random.shuffle(times)
    monkeypatch.setattr(timeline, "_SAMPLE_SIZE", 1000)
    whole = timeline.Timeline.of(times, len(times))
    monkeypatch.setattr(timeline, "_SPAN_LENGTH", 97)
    assert_array_equal(timeline.Timeline.of(times, len(times)).repaired(times), whole.repaired(times))
    assert_array_equal(whole.late_times[1:], np.sort(times[times > 100]))


def test_ratings_are_written_in_pieces(store, monkeypatch):
    monkeypatch.setattr("fastmc.attacks.timed_ratings.PIECE", 500)
    pieces = list(timed_frames(store))
    assert max(map(len, pieces)) < 600
    assert_frame_equal(pd.concat(pieces, ignore_index=True), shop(50, 90), check_dtype=False)


def test_a_small_disk_is_refused_before_the_search(store, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InputError, match=r"GB of temporary files, and 0.00 GB are free in .* Set TMPDIR"):
        AttackDetector().fit(store)
    assert len(AttackDetector().fit(shop(50, 90)).users_) == 50  # ratings in memory need no disk


def test_a_disk_that_fills_up_is_an_error_and_no_crash(store, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "posix_fallocate", refuse, raising=False)
    with pytest.raises(InputError, match=r"cannot be made in .*No space left on device. Set TMPDIR"):
        AttackDetector().fit(store)


def test_temporary_files_on_a_ram_disk_count_as_memory(monkeypatch):
    monkeypatch.setattr(scratch, "is_in_memory", lambda _: True)
    monkeypatch.setattr(memory, "room_in_cgroups", lambda: [0])
    with pytest.raises(MemoryError, match="in the RAM disk"):
        scratch.check_scratch_space(10**8, "This")
