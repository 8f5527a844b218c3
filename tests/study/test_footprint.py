import pytest
import torch

from lobtui import memory, plugins
from lobtui.errors import InputError
from lobtui.jobs import tasks
from lobtui.models import networks
from lobtui.study import footprint, toml
from lobtui.study.models import KINDS
from lobtui.study.networks import Network, Plugin
from lobtui.training import loop

SIZED = {"mlplob": {"lags": 128, "hidden": 128}, "tlob": {"lags": 32, "heads": 2}}


@pytest.mark.parametrize(
    "kind", [name for name, own in KINDS.items() if issubclass(own, Network) and own is not Plugin]
)
def test_the_estimate_of_weights_is_near_their_count(kind):
    settings = KINDS[kind](**SIZED.get(kind, {}))
    shape = networks.Shape(40, getattr(settings, "lags", 30), 3, (0, 40))
    weights, _ = footprint.network_values(settings, shape.features, shape.window, shape.outputs)
    assert weights == pytest.approx(networks.build(settings, shape, [0]).size(), rel=0.25)


@pytest.mark.parametrize(
    ("study", "settings", "keys"),
    [
        ("imbalance", {"models.lstm.hidden": 2048, "seeds": 256}, "models.lstm.hidden, models.lstm.layers or seeds"),
        ("imbalance", {"train.batch": 2000, "models.lstm.hidden": 256}, "train.batch, features.window or seeds"),
        ("ppo", {"models.ppo.environments": 4096, "models.ppo.horizon": 2048}, "models.ppo.environments, "),
    ],
)
def test_a_model_over_the_limit_is_refused_with_its_keys(lab, day, monkeypatch, study, settings, keys):
    monkeypatch.setenv(memory.VARIABLE, "0.5")
    with pytest.raises(InputError, match=rf"would take about .* the limit is 500 MB\. Lower {keys}"):
        lab.run(study, settings | {"train.device": "cpu"}, data=day)
    assert not list(lab.workspace.sessions.rglob("*.safetensors"))


def test_the_study_screens_count_is_refused_before_a_network_is_built(lab, monkeypatch):
    monkeypatch.setenv(memory.VARIABLE, "8")
    shape = {"features": {"mlp": 800}, "book": {"mlp": (0, 0)}, "window": 10_000, "outputs": 3}
    study = toml.parse("features.window = 10000\n[models.mlp]\nlags = 10000\nhidden = 8192")
    with pytest.raises(InputError, match=r"Fitting mlp would take about 2\.1 TB"):
        tasks.count_parameters(lab.workspace, study, shape, [], lambda state: None)


def test_a_plugins_weights_are_counted_before_they_are_made():
    plugins.NETWORKS["vast"] = lambda *sizes: torch.nn.Linear(10**6, 10**6)
    with pytest.raises(InputError, match=r"weights of vast would take about 32\.0 TB"):
        networks.build(Plugin(network="vast"), networks.Shape(2, 5, 3), [0])


def test_folds_train_together_only_as_far_as_memory_allows(lab, day, monkeypatch):
    populations, train = [], loop.train
    monkeypatch.setattr(loop, "train", lambda fits: populations.append(len(fits)) or train(fits))
    monkeypatch.setattr(footprint, "of_network", lambda *_: [footprint.Share(0.4 * memory.limit(), "seeds")])
    small = {"only": "lstm", "train.max_steps": 2, "features.window": 5, "backtest.enabled": False}
    lab.run("imbalance", small | {"split.kind": "rolling", "split.folds": 3}, data=day)
    assert populations == [2, 1]
