"""The memory guard, on made-up /proc and cgroup folders."""

import pickle

import pytest

import fastmc
from fastmc import InputError
from fastmc.runtime import memory
from fastmc.runtime.cgroups import room_in_cgroups
from tests.attacks.shops import shop

GB = 10**9
V1_UNLIMITED = 2**63 - 4096


@pytest.fixture
def machine(tmp_path):
    """Gives the room of a process with these lines in /proc/self/cgroup, these mounts, and these groups' files."""

    def room(memberships, mounts, groups):
        (tmp_path / "cgroup").write_text(memberships)
        lines = ["22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw"]
        lines += [f"30 22 0:26 {root} {tmp_path}/{point} rw,nosuid shared:4 - {rest}" for root, point, rest in mounts]
        (tmp_path / "mountinfo").write_text("\n".join(lines) + "\n")
        for folder, files in groups.items():
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                (tmp_path / folder / f"memory.{name}").write_text(f"{content}\n")
        return room_in_cgroups(tmp_path)

    return room


def v2(limit, used, **statistics):
    return {"max": limit, "current": used, "stat": "\n".join(f"{name} {size}" for name, size in statistics.items())}


def v1(limit, used, **statistics):
    return {"limit_in_bytes": limit, "usage_in_bytes": used, "stat": v2(limit, used, **statistics)["stat"]}


V2 = "cgroup2 cgroup2 rw,nsdelegate"
V1 = "cgroup cgroup rw,memory"


def test_under_systemd_a_crowded_slice_limits_its_service(machine):
    groups = {
        "fs/batch.slice": v2(8 * GB, 7 * GB),
        "fs/batch.slice/night.service": v2(4 * GB, 1 * GB),
        "fs/batch.slice/night.service/main": v2("max", 1 * GB),
        "fs/batch.slice/other.service": v2(6 * GB, 6 * GB),
    }
    assert machine("0::/batch.slice/night.service/main\n", [("/", "fs", V2)], groups) == [3 * GB, 1 * GB]


def test_file_cache_gives_way_and_tmpfs_does_not(machine):
    group = v2(9 * GB, 9 * GB, file=7 * GB, shmem=2 * GB, active_file=1 * GB, inactive_file=4 * GB, slab_reclaimable=5)
    assert machine("0::/\n", [("/", "fs", V2)], {"fs": group}) == [5 * GB + 5]


def test_under_slurm_with_both_versions_mounted(machine):
    memberships = "5:cpu,cpuacct:/elsewhere\n4:memory:/slurm/job_7/step_0\n1:name=systemd:/slurmd\n0::/slurmd\n"
    mounts = [("/", "fs/cpu", "cgroup cgroup rw,cpu,cpuacct"), ("/", "fs/memory", V1), ("/", "fs/unified", V2)]
    groups = {
        "fs/memory/slurm/job_7": v1(4 * GB, 3 * GB, active_file=1, total_active_file=GB, total_inactive_file=GB),
        "fs/memory/slurm/job_7/step_0": v1(V1_UNLIMITED, 0),
        "fs/unified/slurmd": {},
    }
    assert machine(memberships, mounts, groups) == [V1_UNLIMITED, 3 * GB]


def test_a_container_that_sees_only_its_own_branch(machine):
    mounts = [(r"/pods/a\134x2db", r"my\040fs", V1), ("/another", "other", V1)]
    groups = {"my fs": v1(V1_UNLIMITED, GB, hierarchical_memory_limit=3 * GB), "other": v1(1, 1)}
    assert machine("4:memory:/pods/a\\x2db\n", mounts, groups) == [2 * GB]


def test_a_system_without_cgroups(tmp_path):
    assert room_in_cgroups(tmp_path) == []


@pytest.mark.parametrize(("rooms", "free"), [([GB, GB // 10], "0.10"), ([-5], "0.00")])
def test_the_refusal_is_both_kinds_of_error_and_survives_a_pickle(monkeypatch, rooms, free):
    monkeypatch.setattr(memory, "room_in_cgroups", lambda: rooms)
    with pytest.raises(InputError) as refusal:
        memory.check_memory(GB // 5, "This", "Do less.")
    received = pickle.loads(pickle.dumps(refusal.value))
    assert isinstance(received, InputError)
    assert isinstance(received, MemoryError)
    assert str(received) == f"This needs about 0.20 GB more memory, and {free} GB are free. Do less."


@pytest.mark.parametrize(
    "read",
    [
        lambda: fastmc.load("model"),
        lambda: fastmc.open_store("store"),
        lambda: fastmc.GS1MC(max_iter=1).fit(shop(50, 90), checkpoint="run"),
    ],
    ids=["model", "store", "checkpoint"],
)
def test_a_file_too_large_for_memory_is_not_called_damaged(monkeypatch, tmp_path, read):
    monkeypatch.chdir(tmp_path)
    fastmc.prepare(shop(50, 90), "store")
    fastmc.GS1MC(max_iter=1).fit(shop(50, 90), checkpoint="run").save("model")
    monkeypatch.setattr("fastmc.runtime.archive.check_memory", lambda _, *words: memory.check_memory(10**18, *words))
    with pytest.raises(MemoryError, match=r"^Loading .* GB more memory"):
        read()
