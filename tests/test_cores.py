import os
import subprocess
import sys

import pytest

from lobtui import cgroups, resources

V1 = "cpu,cpuacct/job/cpu.cfs"


@pytest.mark.parametrize(
    ("groups", "limits", "expected"),
    [
        ("0::/jobs/mine", {"jobs/cpu.max": "350000 100000", "jobs/mine/cpu.max": "max 100000"}, 4),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("3:cpu,cpuacct:/job\n2:memory:/", {f"{V1}_quota_us": "200000", f"{V1}_period_us": "100000"}, 2),
        ("3:cpu,cpuacct:/job", {f"{V1}_quota_us": "-1", f"{V1}_period_us": "100000"}, None),
    ],
)
def test_the_quota_is_the_least_of_the_group_and_its_ancestors(groups, limits, expected, tmp_path):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in limits.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroups.cpu_quota(tmp_path) == expected


def test_a_system_with_no_control_groups_has_no_quota(tmp_path):
    assert cgroups.cpu_quota(tmp_path) is None


def test_pools_are_sized_for_the_quota_unless_the_user_has_sized_them(monkeypatch):
    monkeypatch.setattr(os, "environ", {"POLARS_MAX_THREADS": "2"})
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(128), raising=False)
    monkeypatch.setattr(cgroups, "cpu_quota", lambda: 4)
    assert (resources.cores(), resources.thread_limits()) == (4, {"OMP_NUM_THREADS": "4"})


@pytest.mark.parametrize(("chosen", "spins"), [({}, "3000"), ({"OMP_WAIT_POLICY": "ACTIVE"}, None)])
def test_threads_spin_briefly_unless_the_user_has_chosen(monkeypatch, chosen, spins):
    monkeypatch.setattr(os, "environ", dict(chosen))
    resources.let_idle_threads_sleep()
    assert os.environ.get("GOMP_SPINCOUNT") == spins and os.environ.items() >= chosen.items()


def test_importing_lobtui_takes_no_threads_from_a_notebook():
    code = "import lobtui, os; print(os.environ.get('POLARS_MAX_THREADS'), os.environ['OMP_WAIT_POLICY'])"
    environment = {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "None PASSIVE\n"
