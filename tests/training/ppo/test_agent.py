from dataclasses import replace

import numpy as np
import pytest
import torch

from lobtui.backtest import environment
from lobtui.errors import InputError, LobtuiError, Stopped
from lobtui.events.types import Fitted, Fitting, Step
from lobtui.models.networks.recurrence import plain
from lobtui.study.agents import Ppo
from lobtui.training.ppo import acting, objective
from lobtui.training.ppo.policy import Policy
from lobtui.training.progress import Callbacks
from tests.training.ppo import markets
from tests.training.ppo.test_environment import book_venue
from tests.training.toy import stepped

CORES = ["mlp", "lstm", "dlinear"]
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
SMALL = {"steps": 2000, "environments": 16, "horizon": 16, "hidden": 16, "memory": 8}


@pytest.fixture(scope="module")
def problem():
    return markets.drifting(rows=3000)


def shaken(features=5, lags=1, **settings):
    policy = Policy(Ppo(**settings), features, lags, [0, 1], plain)
    torch.manual_seed(0)
    policy.weights.data += 0.1 * torch.randn_like(policy.weights)
    return policy


@pytest.mark.parametrize(("features", "hidden", "rows"), [(1, 16, 5), (13, 64, 150), (90, 48, 64)])
def test_the_fused_loss_and_gradients_are_torchs(features, hidden, rows):
    policy = shaken(features, hidden=hidden)
    inputs, records = torch.randn(2, rows, features + 3, requires_grad=True), torch.randn(2, rows, 5)
    records[..., 0], records[..., 4] = torch.randint(3, (2, rows)), torch.rand(2, rows) / rows
    records[..., 1] = records[..., 1] / 4 - 1.1
    found = []
    for path in (objective.plain, objective.fused):
        measures = path(policy, inputs, records)
        found.append(
            [measures, *torch.autograd.grad(measures[:, 0] @ torch.tensor([1.0, 2]), [policy.weights, inputs])]
        )
    torch.testing.assert_close(*(f(policy, inputs.detach()) for f in (objective.fused_values, objective.plain_values)))
    assert found[0][0][:, 3].min() > 0  # some steps are clipped
    torch.testing.assert_close(found[1], found[0], atol=2e-5, rtol=1e-4)


def test_the_compiled_actor_is_torchs_and_sees_what_the_environment_shows(problem):
    policy, random = shaken(3), np.random.default_rng(0)
    shard = environment.Shards(problem.venue, problem.test, problem.task.inputs.x, 1)[0]
    world = environment.Environment(shard, 2 * 43, 0.002)
    world.start(np.arange(86), np.arange(86), np.arange(86) + 100)
    ahead = world.ahead(50).reshape(2, 43, 50)
    read = torch.from_numpy(shard.x[ahead])
    acted = acting.act(policy, read, shard.mid[ahead], random.random(ahead.shape), 0.002, True, np.zeros((2, 43, 3)))
    seen = torch.from_numpy(world.step(acted.actions.reshape(86, 50)).seen[:, :-1]).view(2, 43, 50, 3)
    logs = policy.tower("actor", torch.cat([read, seen], -1)).log_softmax(-1).detach().numpy()
    assert np.take_along_axis(logs, acted.actions[..., None], -1)[..., 0] == pytest.approx(acted.logs, abs=1e-4)
    assert np.eye(3)[acted.actions].mean((1, 2)) == pytest.approx(np.exp(logs).mean((1, 2)), abs=0.03)


def test_dlinear_is_a_map_of_the_trend_plus_a_map_of_the_rest():
    policy, x = shaken(2, 30, core="dlinear"), torch.randn(30, 2)
    w = policy.named(policy.weights)
    trend = torch.cat([x[:1].repeat(12, 1), x, x[-1:].repeat(12, 1)]).unfold(0, 25, 1).mean(-1)
    expected = (x - trend).T @ w["dlinear_rest"] + trend.T @ w["dlinear_trend"] + w["dlinear_bias"]
    found, _ = policy.read(x, torch.zeros(2, 1, 1, dtype=torch.int64), policy.blank(1))
    torch.testing.assert_close(found.flatten(), expected.flatten())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_GPU)])
@pytest.mark.parametrize("core", CORES)
def test_each_core_earns_most_of_what_the_best_policy_does(core, device):
    problem = markets.drifting(5e-4, rows=15_000)
    assert problem.shares(problem.agent(2, {"device": device}, core=core, steps=60_000)).min() > 0.7


@pytest.mark.parametrize("core", CORES)
@pytest.mark.usefixtures("stop_asked_each_step")
def test_a_stopped_fit_resumes_to_the_same_weights(problem, core, tmp_path):
    whole, asked = problem.agent(2, core=core, **SMALL).fit(problem.task), iter([False, False, True])
    callbacks = Callbacks(should_stop=lambda: next(asked, False), checkpoint=tmp_path / "checkpoint")
    with pytest.raises(Stopped):
        problem.agent(2, callbacks=callbacks, core=core, **SMALL).fit(problem.task)
    events = []
    resumed = problem.agent(2, callbacks=replace(callbacks, report=events.append), core=core, **SMALL).fit(problem.task)
    assert events[1].step > 48
    np.testing.assert_equal(resumed, whole)


@pytest.mark.parametrize("core", CORES)
def test_the_plain_path_trains_alike_and_a_seed_does_not_depend_on_its_company(problem, core):
    settings = SMALL | {"core": core, "steps": 512}
    together = problem.agent(3, **settings)
    state, alone = together.fit(problem.task), problem.agent(1, {"path": "plain"}, **settings)
    own, place = alone.fit(replace(problem.task, seed=2)), together.facts.seed_order.index(2)
    assert (together.facts.path, alone.facts.path) == ("fused", "plain")
    for name in set(own) - {"unit"}:
        assert state[name][place] == pytest.approx(own[name][0], abs=3e-4)


def test_members_come_best_first_by_their_backtests_on_validation_rows(problem):
    events = []
    agent = problem.agent(4, {"max_steps": 100}, Callbacks("ppo", events.append), **SMALL | {"rate": 0.01})
    state, rows = agent.fit(problem.task), problem.task.validation
    positions = agent.predict(state, problem.task.inputs, rows)
    earned = [np.expm1(problem.earned(each.argmax(-1) - 1, rows)) for each in positions]
    assert earned == pytest.approx(agent.facts.validation_returns) and earned == sorted(earned, reverse=True)
    assert earned[0] > earned[-1] and positions.sum(-1) == pytest.approx(1, abs=1e-5)
    assert [type(event) for event in (events[0], events[-2], events[-1])] == [Fitting, Step, Fitted]
    assert events[0].max_steps == events[-2].step == agent.facts.steps == 100
    assert {"reward", "entropy", "kl", "clip_fraction", "explained_variance", "validation_return"} < {
        *events[-2].measures
    }


def test_max_epochs_caps_the_decisions(problem):
    agent = problem.agent(1, {"max_epochs": 1}, **SMALL | {"steps": 10**9})
    agent.fit(problem.task)
    assert agent.facts.steps == 16 * -(-len(problem.task.train) // 256)


@pytest.mark.parametrize("core", CORES)
def test_predictions_use_no_later_row_and_do_not_depend_on_blocks(problem, core, monkeypatch):
    agent = problem.agent(2, core=core, **SMALL | {"rate": 0.01})
    state, inputs = agent.fit(problem.task), problem.task.inputs
    whole, x = agent.predict(state, inputs, problem.test), inputs.x.copy()
    x[problem.test[500] :] *= -1
    monkeypatch.setattr(acting, "_BLOCK_VALUES", 999)
    changed = agent.predict(state, replace(inputs, x=x), problem.test)
    assert changed[:, :500] == pytest.approx(whole[:, :500], abs=1e-5)
    assert np.abs(changed[:, 500] - whole[:, 500]).max() > 1e-4
    with pytest.raises(InputError, match="do not fit"):
        problem.agent(2, core=core).predict(state, inputs, problem.test)


def test_days_that_do_not_fit_together_all_get_a_turn_and_shorts_can_be_barred(problem, monkeypatch):
    monkeypatch.setattr(environment, "SHARD_BYTES", 1)
    venue, read = book_venue(0, shorts=False), []

    def days(rows):
        read.append((rows[0], rows[-1]))
        return venue.days(rows)

    task = replace(problem.task, train=np.arange(16, 300), validation=np.arange(300, 400))
    books = replace(problem, task=task, venue=replace(venue, days=days), test=np.arange(16, 400))
    targets = books.targets(books.agent(3, **SMALL))
    assert {(16, 99), (100, 199), (200, 299)} <= set(read)
    assert targets.min() == 0 and not targets[:, [83, 183, 283, 383]].any()


def test_divergence_is_an_error(problem):
    inputs = replace(problem.task.inputs, x=problem.task.inputs.x * np.float32("nan"))
    with pytest.raises(LobtuiError, match="diverged"):
        problem.agent(**SMALL).fit(replace(problem.task, inputs=inputs))


def test_only_the_lstm_remembers():
    problem, quick = markets.delayed(3, rows=30_000), {"steps": 150_000, "rate": 3e-3, "horizon": 32, "hidden": 32}
    (lstm,), (mlp,) = (problem.shares(problem.agent(core=core, **quick)) for core in ("lstm", "mlp"))
    assert lstm > 0.6 and mlp < 0.35


def test_on_a_random_walk_with_fees_it_learns_to_trade_little():
    problem, events = markets.random_walk(rows=15_000), []
    targets = problem.targets(problem.agent(2, {"validate_every": 16}, Callbacks(report=events.append), steps=80_000))
    assert events[1].measures["turnover"] > 0.3 and events[-2].measures["turnover"] < 0.05
    assert np.abs(np.diff(targets)).mean() < 0.02


def test_each_symbol_keeps_its_position_over_a_midnight_that_does_not_close(problem):
    agent = problem.agent(2, **SMALL | {"rate": 0.01})
    state, rows = agent.fit(problem.task), problem.test

    def days(symbols):
        for k, symbol in enumerate(symbols):
            ((_, day),) = problem.venue.days(rows[100 * k : 100 * k + 100])
            yield slice(100 * k, 100 * k + 100), replace(day, closes=False, symbol=symbol)

    def second_day(symbols):
        split = replace(problem, venue=replace(problem.venue, days=lambda _: days(symbols)))
        return split.agent(2, **SMALL).predict(state, problem.task.inputs, rows[:200])[:, 100:150]

    carried, fresh = (
        agent.predict(state, problem.task.inputs, own)[:, -100:-50] for own in (rows[:200], rows[100:200])
    )
    assert not np.allclose(carried, fresh, atol=1e-3)
    assert second_day("AA") == pytest.approx(carried) and second_day("AB") == pytest.approx(fresh)


@pytest.mark.parametrize("core", CORES)
def test_an_agent_steps_as_it_acts_on_a_whole_day(problem, core):
    settings, inputs = SMALL | {"core": core, "lags": 3}, problem.task.inputs
    inputs = replace(inputs, series={"mid": next(problem.venue.days(np.arange(1)))[1].market.mid[1::2]})
    agent, policy, rows = problem.agent(2, **settings), shaken(3, **settings), np.arange(inputs.window - 1, 100)
    state = {name: 3 * own.numpy() for name, own in policy.named(policy.weights.detach()).items()} | {"unit": [0.002]}
    expected = agent.predict(state, inputs, rows)[:, :-1]  # the day's last sample closes the position
    assert len(np.unique(expected.argmax(-1))) > 1
    found = stepped(agent.stepper(state, replace(inputs, outputs=2)), inputs, [1, 20, 1, 77])  # of a two-class label
    np.testing.assert_allclose(found[:, rows[:-1]], expected, atol=1e-5)
