import numpy as np
import pytest
import torch

from lobtui.models import networks
from lobtui.models.networks.bilinear_norm import BilinearNorm
from lobtui.models.networks.binctabl import TemporalAttention
from lobtui.models.networks.tlob import Attention
from lobtui.study import networks as kinds
from lobtui.study import toml
from lobtui.training import factory
from tests.training.toy import toy_task


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_bilinear_normalisation_is_the_mean_of_two_z_scores():
    x = torch.randn(2, 10, 6).double()
    x[:, :, 0] = 0.408275
    over_time, over_features = (
        ((x - x.mean(axis, True)) / x.std(axis, correction=0, keepdim=True).clamp(min=1e-4)) for axis in (1, 2)
    )
    found = BilinearNorm(networks.Shape(6, 10, 3))(x.float())
    assert np.allclose(found.detach(), (over_time + over_features) / 2, atol=1e-5)


def test_temporal_attention_follows_the_papers_equations():
    layer, x = TemporalAttention((5, 7), (1, 3)).requires_grad_(False), torch.randn(7, 5)  # features × steps
    layer.attention.normal_()
    layer.share_logit.fill_(np.log(3))
    mixed = layer.over_features @ x
    attention = (mixed @ layer.attention.T.clone().fill_diagonal_(1 / 5)).softmax(1)
    expected = (0.75 * mixed * attention + 0.25 * mixed) @ layer.over_time.T
    assert np.allclose(layer(x.T[:, None]).flatten(), expected.flatten(), atol=1e-5)


def test_tlobs_attention_is_pytorchs():
    layer, x = Attention(2, 6, 6).requires_grad_(False), torch.randn(3, 5, 6)
    peer = torch.nn.MultiheadAttention(12, 2, batch_first=True).requires_grad_(False)
    peer.in_proj_weight.copy_(torch.cat([both[1].weight for both in layer.projections]))
    peer.in_proj_bias.copy_(torch.cat([both[1].bias for both in layer.projections]))
    peer.out_proj.load_state_dict(layer.merge[0].state_dict())
    attended = layer.merge[1](peer(*(both[0](x) for both in layer.projections))[0])
    assert np.allclose(layer(x), x + layer.mixing(layer.norm(x + attended)), atol=1e-5)


@pytest.mark.parametrize("book", [(0, 8), (3, 11)])
def test_causal_deeplob_reads_exactly_its_reach(book):
    network = networks.build(kinds.CausalDeepLob(), networks.Shape(11, 60, 3, book), [0])
    x = torch.randn(1, 1, 60, 11, requires_grad=True)
    network(x, True)[0, 0, 40].sum().backward()
    pull = x.grad[0, 0].abs().sum(1)
    assert pull.nonzero()[[0, -1], 0].tolist() == [41 - kinds.CausalDeepLob.reach, 40] and pull.argmax() == 40


def test_deeplob_starts_out_more_sensitive_to_its_newest_row_than_to_an_old_one():
    network = networks.build(kinds.DeepLob(channels=8), networks.Shape(8, 30, 3), [0])
    x = torch.randn(1, 16, 30, 8, requires_grad=True)
    network(x, False)[0, 0].sum().backward()
    pull = x.grad[0, 0].abs().sum(1)
    assert pull[-1] > pull[-10]  # with even first weights, it is a few hundredths of that


def test_causal_deeplob_scores_streams_as_it_does_windows():
    task, text = toy_task(window=50), "train.max_steps = 5\n[models.causal_deeplob]\ndropout = 0.1"
    streamed, windowed = (
        factory.create(toml.parse(text, [f"train.mode={mode}"]), "causal_deeplob", None)
        for mode in ("stream", "window")
    )
    state = streamed.fit(task)
    assert streamed.spec(task.inputs).scored == 31
    assert np.allclose(
        *(model.predict(state, task.inputs, task.validation) for model in (streamed, windowed)), atol=1e-6
    )
