"""`lobtui doctor`: every training path on every device, checked and timed on networks like the bundled studies'."""

import platform
from collections.abc import Callable
from typing import NamedTuple

import torch

from lobtui import __version__, resources
from lobtui.machine import FORMAT, AutoChoice, Device, Diagnosis, NetworkReport, PathCheck, PathReport
from lobtui.models.networks import Shape
from lobtui.study import networks as kinds
from lobtui.study.agents import Ppo
from lobtui.study.training import Train
from lobtui.training import autotune, devices
from lobtui.training.autotune import isolation, records
from lobtui.training.autotune.workload import NetworkWorkload, Workload
from lobtui.training.backends import REFERENCE, Backend
from lobtui.training.devices import CPU
from lobtui.training.ppo.workload import AgentWorkload
from lobtui.training.spec import NetworkSpec

_PACKAGES = ("triton", "numba", "numpy", "scikit-learn", "polars", "duckdb", "textual")


class Case(NamedTuple):
    name: str
    workload: Workload
    steps: int = 10**6


def cases() -> list[Case]:
    def network(settings: kinds.Network, shape: Shape, batch: int, mode: str, seeds: int = 1) -> Workload:
        train = Train.model_validate({"mode": mode})
        return NetworkWorkload(NetworkSpec(settings, train, seeds, shape, classify=True), batch, seeds)

    lstm, book = kinds.Lstm(), Shape(features=2, window=100, outputs=3)
    default = kinds.Lstm(hidden=32, dense=32, skip=True, dropout=0.3)
    stacked = kinds.Lstm(hidden=32, layers=2, dropout=0.1)
    return [
        Case("quickstart on a day of a book", network(default, Shape(66, 60, 3), 32, "stream"), steps=100),
        Case("lstm 64, 128 × 100 × 2", network(lstm, book, 128, "window")),
        Case("lstm 64, 128 × 100 × 2", network(lstm, book, 128, "window", seeds=16)),
        Case(
            "lstm 2 × 32 with dropout and carried state, 32 × 50 × 80",
            network(stacked, Shape(80, 50, 3), 32, "stateful"),
        ),
        Case("gru 64, 128 × 100 × 2", network(kinds.Gru(), book, 128, "window")),
        Case("deeplob, 32 × 100 × 40", network(kinds.DeepLob(), Shape(40, 100, 3), 32, "window")),
        Case("ppo with an lstm core, a rollout and its update", AgentWorkload(Ppo(core="lstm"), 16, 1, 1)),
    ]


def diagnose(progress: Callable[[str], None], should_stop: Callable[[], bool] = lambda: False) -> Diagnosis:
    """Make every check anew, in place of those that were remembered for this machine."""
    found, chosen = survey(), cases()
    # Cards of one model behave alike, so only the first of each is checked.
    models = {device.name: torch.device(device.id) for device in reversed(found) if not device.problem}
    places = sorted(models.values(), key=str)
    jobs = [(case, Backend(path, place)) for case in chosen for place in places for path in case.workload.paths(place)]
    checks: dict[tuple[Case, Backend], PathCheck] = {}
    with records.timing_alone(should_stop):
        for backend in {backend for _, backend in jobs}:
            records.forget(backend)
        made = isolation.check_each([(case.workload, backend) for case, backend in jobs], should_stop)
        for case, backend in jobs:
            progress(f"{case.name}: {backend}")
            checks[case, backend] = next(made)
            records.remember(case.workload, backend, checks[case, backend])
        made.close()
    return Diagnosis(FORMAT, versions(), found, [_report(case, checks) for case in chosen])


def survey() -> list[Device]:
    processor = Device("cpu", f"{records.processor_name()}, {resources.cores()} cores")
    return [processor, *devices.started("auto")]


def versions() -> dict[str, str | None]:
    cudnn = torch.backends.cudnn.version() if torch.cuda.is_available() else None
    return {
        "lobtui": __version__,
        "python": platform.python_version(),
        "system": platform.platform(),
        "torch": str(torch.__version__),
        "cuda": torch.version.cuda,
        "cudnn": str(cudnn) if cudnn else None,
        "driver": devices.driver_version(),
    } | {package: records.installed_version(package) for package in _PACKAGES}


def _report(case: Case, checks: dict[tuple[Case, Backend], PathCheck]) -> NetworkReport:
    own = {backend: found for (other, backend), found in checks.items() if other is case}
    alone = next(other for other, _ in checks if other.name == case.name)  # the same network with one seed
    paths = []
    for backend, found in own.items():
        eager_ms = checks[alone, Backend("plain", backend.device)].step_ms
        ratio = eager_ms * case.workload.members / found.step_ms if eager_ms and found.step_ms else None
        paths.append(
            PathReport(found.path, found.device, found.agrees, found.problem, found.error, found.step_ms, ratio)
        )
    first_gpu = next((backend.device for backend in own if backend.device != CPU), None)
    options = [backend for backend in own if backend.device in (CPU, first_gpu)]
    backend, reason = autotune.fastest(options, [own[option] for option in options])
    if autotune.is_short(case.workload, options, case.steps):
        backend = options[0] if own[options[0]].agrees else REFERENCE
        reason = "a run this short takes the CPU's usual path if that agrees, and times none"
    return NetworkReport(case.name, case.workload.members, paths, AutoChoice(backend.path, str(backend.device), reason))
