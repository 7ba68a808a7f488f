import os

import pytest

from oddsmith import cgroups
from oddsmith.io.memory import VARIABLE, allowed_bytes
from oddsmith.kernels import threads


@pytest.fixture
def join(tmp_path, monkeypatch):
    """Lay out control groups as Linux does, on a machine of 64 cores."""
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "_quotas", threads._quotas.__wrapped__)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv(VARIABLE, raising=False)

    def lay_out(membership, files):
        for name, text in {"cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return lay_out


def version_1(quota):
    return {"cpu/cpu.cfs_quota_us": quota, "cpu/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/jobs/7", {"jobs/cpu.max": "400000 100000", "jobs/7/cpu.max": "800000 100000"}, 4),
        ("5:cpuset:/\n3:cpu,cpuacct:/docker/a1", version_1(200000), 2),
        ("3:cpu:/", version_1(-1), 64),
    ],
)
def test_a_quota_caps_the_threads(join, membership, files, cores):
    join(membership, files)
    assert (threads.thread_count(), threads.thread_count(-1)) == (cores, cores)
    assert threads.thread_count(100) == 100


@pytest.mark.parametrize(
    ("membership", "cap"),
    [("0::/jobs/7", "jobs/memory.max"), ("4:memory:/jobs/7", "memory/memory.limit_in_bytes")],
)
def test_a_cap_limits_the_memory(join, membership, cap):
    join(membership, {"jobs/7/memory.max": "max", cap: 1 << 26})
    assert list(cgroups.memory_caps()) == [1 << 26]
    assert allowed_bytes() < 1 << 26
