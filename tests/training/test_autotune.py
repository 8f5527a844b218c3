"""What `auto` takes, and that a path which misbehaves is passed over."""

import json
import warnings
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from lobtui import cli, plugins
from lobtui.errors import InputError, Stopped
from lobtui.jobs import process, runs
from lobtui.machine import Device, PathCheck
from lobtui.models.networks import Shape
from lobtui.results.models import FitFacts
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training import autotune, backends, devices, doctor
from lobtui.training.autotune import agreement, isolation, records
from lobtui.training.autotune.workload import NetworkWorkload
from lobtui.training.backends import Backend
from lobtui.training.kernels import cpu
from lobtui.training.learner import Learner
from lobtui.training.progress import Callbacks
from lobtui.training.spec import NetworkSpec
from tests.helpers import SMALL
from tests.training.toy import toy_task

SHORT, LONG = 10, 10**7  # steps
BREAKING = """
import os
from lobtui.training.kernels import cpu
sound = cpu.fused
def broken(x, w_input, *others):
    {fault}
cpu.fused = broken
"""
FAULTS = {
    "wrong numbers": ("return sound(x, w_input * 1.1, *others)", "differs from plain PyTorch"),
    "wrong gradients": ("return sound(x, w_input.detach() * 0.5 + w_input * 0.5, *others)", "in its gradients"),
    "raises": ("raise RuntimeError('no kernel image')", "raised RuntimeError: no kernel image"),
    "kills": ("os.abort()", "ended its process"),
}


@pytest.fixture(autouse=True)
def nothing_remembered(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(cpu, "fused", cpu.fused)  # put back after a plugin has broken it


def workload(settings=None, members=1, shape=None, batch=16, **train):
    spec = NetworkSpec(settings or kinds.Lstm(), Train(**train), members, shape or Shape(2, 100, 3), True)
    return NetworkWorkload(spec, batch, members)


def breaking(folder, fault):
    (folder / "broken.py").write_text(BREAKING.format(fault=FAULTS[fault][0]))
    return folder / "broken.py"


@pytest.mark.parametrize("fault", ["wrong numbers", "raises", "kills"])
def test_a_faulty_path_is_passed_over_and_the_run_finishes(lab, day, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(autotune, "SHORT_SECONDS", 0)
    settings = SMALL | {"only": "lstm", "train.device": "cpu"}
    plain = lab.run("imbalance", settings | {"train.path": "plain"}, data=day, dev=True).summary
    lab.plugins.append(breaking(tmp_path, fault))
    found = lab.run("imbalance", settings, data=day, dev=True).summary
    [remark] = [remark for remark in found["remarks"] if "Passed over the fused path on cpu" in remark]
    assert FAULTS[fault][1] in remark and "\n" not in remark
    assert found["models"]["lstm"]["path"] == "plain"
    assert found["models"]["lstm"]["validation"] == plain["models"]["lstm"]["validation"]

    monkeypatch.setattr(isolation, "check_each", None)  # it is remembered
    assert remark in lab.run("imbalance", settings, data=day, dev=True).summary["remarks"]


@pytest.mark.parametrize("fault", ["wrong numbers", "wrong gradients", "raises"])
def test_a_short_fit_starts_no_process_and_still_passes_over_a_faulty_path(tmp_path, monkeypatch, fault):
    monkeypatch.setattr(isolation, "check_each", None)
    plugins.load([breaking(tmp_path, fault)])
    events = []
    learner = Learner(kinds.Lstm(hidden=8), Train(device="cpu", max_steps=5), 1, Callbacks(report=events.append))
    learner.fit(toy_task())
    assert learner.facts.path == "plain" and FAULTS[fault][1] in events[0].text


def test_a_path_that_has_crashed_is_never_again_tried_in_a_runs_own_process(tmp_path):
    fused = Backend("fused", devices.CPU)
    records.remember(workload(), fused, PathCheck("fused", "cpu", "crashed"))
    plugins.load([breaking(tmp_path, "kills")])
    other = workload(kinds.Lstm(hidden=5), shape=Shape(3, 4, 2))
    assert autotune.for_training(other, Train(device="cpu"), SHORT, Callbacks()) == backends.REFERENCE


def test_a_short_run_whose_path_ends_its_worker_finishes_when_resumed(detached, day, tmp_path):
    detached.plugins.append(breaking(tmp_path, "kills"))
    result = detached.run("imbalance", SMALL | {"only": "lstm", "train.device": "cpu"}, data=day, dev=True, wait=False)
    assert process.follow(result.run).status == "crashed"
    runs.resume(detached.workspace, result.run, detached.plugins)
    assert result.wait().summary["models"]["lstm"]["path"] == "plain"


def test_a_fault_of_plain_pytorch_is_not_held_against_the_path(monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("broken")

    monkeypatch.setattr(torch, "lstm", fail)
    found = agreement.check(workload(), Backend("fused", devices.CPU))
    assert found.may_pass and found.problem == "plain PyTorch raised RuntimeError: broken"


def test_a_huge_network_is_compared_on_a_share_of_its_batch():
    huge = workload(kinds.Lstm(hidden=1024), members=4, batch=2048)
    small = agreement._cpu_sized(huge)
    assert small.members == 1 and small.step_flop() <= agreement._CPU_STEP_FLOP < huge.step_flop() / 100


def test_waiting_for_anothers_timing_can_be_stopped():
    asked = iter([False, False, True])
    with records.timing_alone(lambda: False), pytest.raises(Stopped), records.timing_alone(lambda: next(asked)):
        pass


def test_a_check_that_hangs_is_given_up_and_one_can_be_stopped(monkeypatch):
    jobs = [(workload(), backends.REFERENCE)]
    with pytest.raises(Stopped):
        list(isolation.check_each(jobs, lambda: True))
    monkeypatch.setattr(isolation, "TIMEOUT_SECONDS", 0)
    assert "did not finish" in next(isolation.check_each(jobs)).problem


class Rounding(TorchDispatchMode):
    """Rounds the factors of every product to so many bits."""

    def __init__(self, bits):
        super().__init__()
        self._unit = 1 << (23 - bits)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if any(word in func.__name__ for word in ("mm", "convolution", "rnn")):
            args = [self._round(each) if torch.is_tensor(each) and each.is_floating_point() else each for each in args]
        return func(*args, **kwargs or {})

    def _round(self, tensor):
        return ((tensor.view(torch.int32) + self._unit // 2) & -self._unit).view(torch.float32)


@pytest.mark.parametrize(
    ("work", "bits"),
    [
        (workload(kinds.Lstm(batch_norm=True), mode="window"), 10),  # tf32, as in the Triton kernel
        (workload(kinds.Lstm(hidden=50, layers=3, dropout=0.1), shape=Shape(20, 30, 2)), 10),
        (workload(kinds.Mlp(), shape=Shape(20, 10, 3), batch=64, optimiser="rmsprop"), 20),  # float32 in another order
        (workload(kinds.Transformer()), 20),
        (workload(kinds.DeepLob(channels=16), shape=Shape(20, 50, 3), mode="window"), 20),
    ],
)
def test_a_gpus_rounding_is_well_within_the_tolerance(work, bits):
    differences = []
    for seed in range(agreement.DRAWS):
        expected = agreement._observe(work, backends.REFERENCE, seed)
        with Rounding(bits):
            differences.append(agreement._differences(agreement._observe(work, backends.REFERENCE, seed), expected))
    assert all(0 < found < limit / 2 for found, limit in zip(min(differences), agreement.GPU_TOLERANCE, strict=True))


def test_a_plugins_own_dropout_is_not_taken_for_disagreement():
    nn = torch.nn
    plugins.network("noisy")(lambda features, window, outputs: nn.Sequential(nn.Dropout(0.5), nn.Linear(2, outputs)))
    work = workload(kinds.Plugin(network="noisy"))
    expected, noise = agreement._reference(work, 0)
    found = agreement._differences(agreement._observe(work, backends.REFERENCE, 0, generator_seed=2), expected)
    assert agreement.GPU_TOLERANCE.gradients < found.gradients < 3 * noise.gradients


class Machine:
    """A machine with a GPU, whose checks give what a test says."""

    def __init__(self, monkeypatch, gpu):
        self.step_ms, self.faults, self.checked, self.remarks = {}, {}, [], []
        monkeypatch.setattr(devices, "gpus", lambda: [gpu])
        monkeypatch.setattr(devices, "failure_to_start", lambda device: "")
        monkeypatch.setattr(backends.cuda_tiles.Card, "of", lambda device: backends.cuda_tiles.Card((8, 6), 99 * 1024))
        monkeypatch.setattr(backends.importlib.util, "find_spec", lambda name: True)
        monkeypatch.setattr(isolation, "check_each", lambda jobs, _: [self._check(backend) for _, backend in jobs])

    def _check(self, backend):
        name = f"{backend.path} {backend.device.type}"
        self.checked.append(name)
        if name in self.faults:
            return PathCheck(backend.path, str(backend.device), self.faults[name], "it failed")
        return PathCheck(backend.path, str(backend.device), "agrees", step_ms=self.step_ms.get(name, 100))

    def choose(self, steps=LONG, work=None, **train):
        callbacks = Callbacks(report=lambda event: hasattr(event, "text") and self.remarks.append(event.text))
        backend = autotune.for_training(work or workload(), Train(**train), steps, callbacks)
        return f"{backend.path} {backend.device.type}"


@pytest.fixture
def machine(monkeypatch):
    found = Machine(monkeypatch, Device("cuda:0", "A card"))
    found.step_ms = {"fused cpu": 6, "plain cpu": 20, "plain cuda": 4, "graphed cuda": 0.4, "triton cuda": 0.3}
    return found


def test_the_fastest_path_that_agrees_is_taken_and_remembered_for_the_shape(machine):
    assert machine.choose() == "triton cuda" and len(machine.checked) == 5
    assert machine.choose(work=workload(kinds.Lstm(hidden=50, rate=0.1))) == "triton cuda" and len(machine.checked) == 5
    machine.faults = {"triton cuda": "disagrees"}
    assert machine.choose(work=workload(members=16)) == "graphed cuda" and len(machine.checked) == 10
    assert machine.remarks == ["Passed over the triton path on cuda:0: it failed. `lobtui doctor` checks it again."]


def test_a_gpu_is_never_slower_than_none(machine):
    assert machine.choose(SHORT) == "fused cpu" and not machine.checked
    machine.step_ms["fused cpu"] = 0.4  # as good as the same, so not worth a change in rounding
    assert machine.choose() == "fused cpu"
    assert machine.choose(device="cuda") == "triton cuda"


def test_the_published_lstm_on_one_day_is_long_enough_for_a_gpu_and_quickstart_is_not(machine):
    assert machine.choose(300) == "fused cpu"
    assert machine.choose(900, workload(batch=128, mode="window")) == "triton cuda"


def test_a_lack_of_memory_and_a_damaged_record_are_not_remembered(machine, tmp_path):
    machine.faults = {"triton cuda": "unchecked"}
    assert machine.choose() == "graphed cuda"
    machine.faults = {}
    assert machine.choose() == "triton cuda" and machine.checked[5:] == ["triton cuda"]
    for record in (tmp_path / "cache").rglob("*.json"):
        record.write_text("[")
    assert machine.choose() == "triton cuda" and len(machine.checked) == 11


def test_a_path_asked_for_by_name_is_taken_or_gives_way_to_a_plainer_one(machine):
    assert machine.choose(path="triton") == "triton cuda" and machine.choose(path="fused") == "fused cpu"
    assert machine.choose(work=workload(kinds.Lstm(hidden=512)), path="triton") == "graphed cuda"
    assert machine.choose(work=workload(kinds.Gru()), path="triton") == "graphed cuda"
    assert machine.choose(work=workload(kinds.Gru()), path="fused") == "fused cpu"
    assert machine.choose(work=workload(kinds.Mlp()), path="fused") == "plain cpu" and not machine.checked
    for mistake in ({"device": "cuda:9"}, {"device": "mps"}, {"device": "cpu", "path": "triton"}):
        with pytest.raises(InputError, match=r"train\.device"):
            machine.choose(**mistake)


def test_a_plugin_is_captured_only_on_request(machine):
    plugins.network("own")(lambda features, window, outputs: torch.nn.Linear(features, outputs))
    work = workload(kinds.Plugin(network="own"))
    assert machine.choose(work=work) == "plain cuda" and machine.choose(work=work, path="graphed") == "graphed cuda"


def test_scoring_stays_on_the_path_that_trained_where_that_is_proven(machine):
    def scoring():
        fitted = FitFacts(path="triton", device="cuda:3")
        return autotune.for_scoring(workload(batch=512), Train(), SHORT, fitted, Callbacks()).path

    assert scoring() == "fused"
    machine.choose()
    assert scoring() == "triton"


def test_mps_must_agree_and_be_faster(monkeypatch):
    mac = Machine(monkeypatch, Device("mps", "Apple GPU"))
    mac.step_ms, mac.faults = {"plain mps": 1}, {"plain mps": "disagrees"}
    assert mac.choose() == "fused cpu" and mac.choose(device="mps") == "plain cpu"
    mac.faults = {}
    assert mac.choose(work=workload(kinds.Mlp())) == "plain mps"


@pytest.mark.parametrize("asked", [{}, {"device": "cuda"}, {"path": "triton"}])
def test_a_card_that_torch_cannot_use_gets_a_line_and_the_cpu_does_the_work(monkeypatch, asked):
    old = Machine(monkeypatch, Device("cuda:0", "A card", problem="the driver is too old. Update it."))
    assert old.choose(SHORT, **asked) == "fused cpu"
    assert old.remarks == ["cuda:0 (A card) is not used: the driver is too old. Update it."]


def test_a_card_that_does_not_start_gives_way_to_the_cpu(machine, monkeypatch):
    monkeypatch.setattr(devices, "failure_to_start", lambda device: "it is busy.")
    assert machine.choose() == "fused cpu" and machine.remarks == ["cuda:0 (A card) is not used: it is busy."]


def test_a_busy_card_gives_way_to_a_free_one_and_is_tried_again_later(machine, monkeypatch):
    busy, check = {"cuda:0"}, machine._check
    monkeypatch.setattr(devices, "gpus", lambda: [Device("cuda:0", "A card"), Device("cuda:1", "A card")])
    machine._check = lambda b: PathCheck(b.path, str(b.device), "busy") if str(b.device) in busy else check(b)
    assert str(autotune.for_training(workload(), Train(), LONG, Callbacks())) == "the triton path on cuda:1"
    busy.clear()
    assert str(autotune.for_training(workload(), Train(), LONG, Callbacks())) == "the triton path on cuda:0"


def test_the_cause_and_remedy_are_named(monkeypatch, tmp_path):
    def problems():
        return [gpu.problem for gpu in devices.gpus.__wrapped__()]

    def old_driver():
        warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old (found 12040).", stacklevel=1)
        return False

    (tmp_path / "gpus" / "0000:01:00.0").mkdir(parents=True)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_DRIVER", tmp_path)
    monkeypatch.setattr(torch.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", old_driver)
    monkeypatch.setattr(torch.version, "cuda", None)
    assert "without CUDA. Install a CUDA build" in problems()[0]
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert ["too old" in problem and "Update the driver" in problem for problem in problems()] == [True, True]
    cards = [SimpleNamespace(name="", major=major, minor=minor, total_memory=1) for major, minor in ((7, 0), (8, 9))]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_properties", cards.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_86", "sm_90a", "compute_120"])
    assert "no code for compute capability 7.0" in problems()[0] and problems()[1] == ""
    assert devices.has_code_for(13, 0, ["compute_120"]) and not devices.has_code_for(12, 0, ["sm_90", "sm_100"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert problems() == []


def test_the_doctor_reports_each_path_and_replaces_what_was_remembered(monkeypatch, capsys, tmp_path):
    small = workload(kinds.Lstm(hidden=8), shape=Shape(2, 10, 3))
    cases = [doctor.Case("small", small, SHORT), doctor.Case("small", replace(small, members=2))]
    monkeypatch.setattr(doctor, "cases", lambda: cases)
    monkeypatch.setattr(devices, "gpus", lambda: [Device("cuda:0", "[b]old", problem="its driver is too old.")])
    fused = Backend("fused", devices.CPU)
    records.remember(workload(), fused, PathCheck("fused", "cpu", "crashed"))
    cli.invoke(["doctor", "--json"])
    found = json.loads(capsys.readouterr().out)
    assert found["versions"]["torch"] == torch.__version__ and found["devices"][1]["problem"]
    one, two = ({path["path"]: path for path in network["paths"]} for network in found["networks"])
    assert one["fused"]["agrees"] and 0 < one["fused"]["error"] < 1e-4 and one["plain"]["ratio_to_eager"] == 1
    assert two["fused"]["ratio_to_eager"] == pytest.approx(2 * one["plain"]["step_ms"] / two["fused"]["step_ms"])
    assert found["networks"][0]["auto"]["path"] == "fused" and not records.has_crashed(fused)

    plugins.load([breaking(tmp_path, "raises")])
    del cases[1]
    cli.invoke(["doctor"])
    page = capsys.readouterr().out
    assert "cuda:0 ([b]old) is not used" in page and "no kernel image" in page and "auto takes plain on cpu" in page
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken.py", "cache"]  # no workspace was made
