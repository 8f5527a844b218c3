"""Optuna's part: which trials come next, and which to give up on.

It learns only from whole earlier rounds, so the same trials are tried however many workers there are, whichever of
them is quickest, and wherever the sweep was stopped.
"""

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from lobtui.events.types import Tried
from lobtui.study.trials import Axis, Plan, Values

LEAST_RIVALS, LEAST_VALIDATIONS = 4, 3  # before a trial may be pruned
optuna.logging.set_verbosity(optuna.logging.ERROR)


def _distribution(axis: Axis) -> BaseDistribution:
    """Listed values are drawn by their place, in order if they come from a range."""
    if axis.values:
        count = len(axis.values)
        return IntDistribution(0, count - 1) if axis.range else CategoricalDistribution(range(count))
    assert axis.range
    kind: Any = IntDistribution if axis.whole else FloatDistribution
    return kind(axis.range.low, axis.range.high, log=axis.range.log, step=axis.range.step or (axis.whole or None))


def _value(axis: Axis, drawn: Any) -> Any:
    if axis.values or not axis.range:
        return axis.examples[drawn]
    if axis.whole or axis.range.step:
        return drawn
    return min(max(float(f"{drawn:.4g}"), axis.range.low), axis.range.high)  # short enough to read and to type


def suggest(plan: Plan, earlier: Sequence[Tried], count: int) -> list[Values]:
    """At most so many trials that are new."""
    space = {axis.key: _distribution(axis) for axis in plan.axes}
    seed = (plan.study.seed + 7919 * len(earlier)) % 2**32
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=8, constant_liar=True)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for tried in earlier:
        drawn = {a.key: a.values.index(tried.values[a.key]) if a.values else tried.values[a.key] for a in plan.axes}
        state = TrialState.PRUNED if tried.score is None else TrialState.COMPLETE  # it would overlook a failure
        study.add_trial(create_trial(state=state, value=tried.score, params=drawn, distributions=space))
    seen = [tried.values for tried in earlier]
    for attempt in range(50 * count):
        if attempt == 3 * count:  # it keeps to what has been tried
            study.sampler = optuna.samplers.RandomSampler(seed)
        drawn = study.ask(space).params
        values = {axis.key: _value(axis, drawn[axis.key]) for axis in plan.axes}
        seen += [values] * (values not in seen)
        if len(seen) == len(earlier) + count:
            break
    return seen[len(earlier) :]


def hopeless(losses: Sequence[float], rivals: Sequence[Sequence[float]]) -> bool:
    """Whether the lowest validation loss so far is above the median of the rivals', after as many validations."""
    study, last = optuna.create_study(), len(losses) - 1
    for rival in rivals:  # one that stopped earlier keeps its best
        study.add_trial(create_trial(value=rival[-1], intermediate_values={last: rival[min(last, len(rival) - 1)]}))
    pruner = optuna.pruners.MedianPruner(LEAST_RIVALS, LEAST_VALIDATIONS - 1)
    return pruner.prune(study, create_trial(state=TrialState.RUNNING, intermediate_values={last: losses[-1]}))
