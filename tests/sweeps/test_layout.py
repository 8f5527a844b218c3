"""Which processes a sweep starts on a machine with GPUs."""

from concurrent.futures import Future

import pytest

from lobtui import files
from lobtui.machine import Device
from lobtui.sweeps import group, workers
from lobtui.training import autotune
from lobtui.training.backends import Backend
from tests.helpers import SMALL
from tests.training import pretend

GOOD, OLD = Device("cuda:1", "New"), Device("cuda:0", "Old", problem="it is too old.")


@pytest.mark.parametrize(
    ("device", "gpus", "faster", "name", "told", "visible"),
    [
        ("auto", [OLD], True, "cpu × 4", "cpu", [None] * 4),
        ("cuda", [OLD], True, "cpu × 4", "cpu", [None] * 4),
        ("auto", [OLD, GOOD], True, "cuda × 1", "auto", ["1"]),
        ("auto", [OLD, GOOD], False, "cpu × 4", "cpu", [None] * 4),
        ("cuda:1", [GOOD], False, "cuda × 1", "cuda", ["1"]),
    ],
)
def test_processes_go_to_gpus_only_where_those_work_and_are_faster(
    monkeypatch, device, gpus, faster, name, told, visible
):
    class Process:
        def __init__(self, cores, gpu, sharers=1):
            self.gpu = gpu

        def submit(self, function, *arguments):
            answer = Future()
            answer.set_result(gpus if function.endswith("survey_gpus") else faster)
            return answer

        def close(self):
            pass

    monkeypatch.setattr(workers, "_Process", Process)
    monkeypatch.setattr(workers.resources, "cores", lambda: 4)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    local = workers.Local(device, 100, ())
    assert (local.name, local.device, [process.gpu for process in local._processes]) == (name, told, visible)
    assert local.remarks == ["cuda:0 (Old) is not used: it is too old."] * (OLD in gpus)


def test_the_first_trial_is_asked_about_as_a_population(lab, day, threads, monkeypatch):
    settings = SMALL | {"only": "lstm", 'sweep."train.rate"': [0.01, 0.02, 0.03]}
    sweep, asked = lab.sweep("imbalance", settings, data=day, dev=True).run, []
    with files.hold(sweep.lock):
        assert not group.trains_on_gpu(lab.workspace.root, sweep.folder, [])
        on_gpu = Backend("graphed", pretend.DEVICE)
        monkeypatch.setattr(autotune, "for_training", lambda workload, *_: asked.append(workload.members) or on_gpu)
        assert group.trains_on_gpu(lab.workspace.root, sweep.folder, []) and asked == [3]
