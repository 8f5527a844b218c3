"""Gathering the evidence for a run's verdict."""

from functools import partial

import numpy as np

from lobtui import spill
from lobtui.audit.evidence import Evidence, Profit, Sample, Saving, Trading
from lobtui.audit.verdict import judge
from lobtui.backtest import assumptions
from lobtui.backtest.simulator import TrackedPortfolio
from lobtui.dataset.targets.base import References, Skill
from lobtui.metrics import bootstrap
from lobtui.pipeline.decay import mid_moves
from lobtui.pipeline.results import Evaluation
from lobtui.pipeline.trading import Backtests, block_returns
from lobtui.results.assumptions import Assumption
from lobtui.results.backtest import NO_SIGNAL
from lobtui.results.run import Verdict
from lobtui.sessions.requests import Request

_HOLDING_SHARE = 0.95  # of a strategy's squared returns: if its mean exposure explains so much, it only holds


def grade(evaluation: Evaluation, request: Request) -> Verdict:
    """Grade the model that each fold's validation rows chose, or the one that a sweep ranked."""
    dataset, walk, backtests = evaluation.dataset, evaluation.walk, evaluation.backtests
    study, source, scored, name = dataset.study, dataset.source, walk.scored, walk.graded
    target, outputs = scored[name].target, scored[name].outputs
    learner = _best_learner(evaluation)
    facts = walk.facts.get(learner)
    references = _references(evaluation)

    def skill_of(model: str) -> Skill:
        own = scored[model].target.graded_skill(scored.truth, scored[model].outputs, evaluation.blocks, references)
        return _skill_at_prices(evaluation, model) if own.is_clear and not study.label.is_antisymmetric else own

    skill = skill_of(name)
    others = [] if skill.is_clear or walk.candidates == [name] else walk.candidates
    evidence = Evidence(
        model=name,
        skill=skill,
        passed_over={other: skill_of(other) for other in others},
        sample=_sample(evaluation),
        choices=walk.choices,
        survivorship=source.survivorship(),
        looks=walk.looks,
        seen=walk.seen,
        tried=request.tried,
        spent=walk.left_out,
        dev=request.dev,
        simulated=source.pool.simulated,
        trading=_trading(evaluation, backtests, request) if backtests else None,
        saving=_saving(evaluation),
        assumptions=_assumptions(evaluation),
        matched_by=_baselines_as_good(evaluation, learner) if learner else [],
        network=learner,
        only_class=target.only_class(outputs),
        parameters=(facts.parameters or 0) if facts and facts.layers else 0,
        independent_samples=dataset.independent_samples,
        skill_by_period=[row.direction_auc for row in evaluation.breakdowns[name]["period"] if row.direction_auc],
        unchecked=study.outside_signals,
    )
    return judge(evidence)


def _skill_at_prices(evaluation: Evaluation, model: str) -> Skill:
    """Direction AUC against the mid's move over the label's mean span.

    A label that is not the price's own direction can be predicted with no edge: a query may describe the past, and
    volatility alone tells which of two unequal barriers is the likelier to be touched.
    """
    dataset, scored = evaluation.dataset, evaluation.walk.scored
    move = partial(mid_moves, dataset.source, scored.rows, delay=0, horizon=round(dataset.horizon_samples))
    moves = spill.rowwise(lambda rows: np.nan_to_num(move(rows)), scored.rows)
    estimate = bootstrap.direction_auc(moves, scored[model].signal, evaluation.blocks)
    return Skill("direction AUC", "a coin toss at the price's own move, whatever its score on the label", 0.5, estimate)


def _references(evaluation: Evaluation) -> References:
    """What the graded model must beat, besides chance or no change. Each fold's come from its training rows."""
    dataset, scored = evaluation.dataset, evaluation.walk.scored
    if dataset.study.known_part_model:
        return {"the part of this label that is known in advance": scored[dataset.study.known_part_model].outputs}
    if len(scored.fits) == 1:
        return dataset.target.references(dataset.labels, dataset.folds[0].train, scored.rows)
    references: References = {}
    for number in scored.fits:
        own, train = scored.fold == number, dataset.folds[number - 1].train
        for name, guess in dataset.target.references(dataset.labels, train, spill.compress(own, scored.rows)).items():
            if name not in references:
                references[name] = spill.full((len(own), guess.shape[1]), 0, np.float32)
            references[name][own] = guess
    return references


def _sample(evaluation: Evaluation) -> Sample:
    dataset, rows, truth = evaluation.dataset, evaluation.walk.scored.rows, evaluation.walk.scored.truth
    return Sample(
        rows=int(truth.labelled.sum()),
        rises=int(np.sum(truth.signs > 0)),
        falls=int(np.sum(truth.signs < 0)),
        days=len(dataset.source.days_of(rows)),
        blocks=int(evaluation.blocks.max()) + 1,
        shortfall=dataset.source.shortfall(rows, dataset.horizon_samples, bootstrap.MIN_BLOCKS),
    )


def _assumptions(evaluation: Evaluation) -> list[Assumption]:
    backtests = evaluation.backtests
    listed = assumptions.listed(backtests.period, backtests.final(evaluation.walk.graded)) if backtests else []
    if executions := evaluation.executions:
        listed = assumptions.of_parents(executions.period, executions.worked[executions.graded])
    unchecked = "come from a file, and are taken to use nothing from the future"
    return listed + [
        Assumption(name="predictions", value=f"{name}'s {unchecked}", source="user")
        for name in evaluation.dataset.study.outside_signals
    ]


def _saving(evaluation: Evaluation) -> Saving | None:
    if not (found := evaluation.shortfalls):
        return None
    return Saving(found[evaluation.walk.graded], found[NO_SIGNAL], assumptions.has_trades(evaluation.dataset.source))


def _best_learner(evaluation: Evaluation) -> str:
    """The model that is compared with the baselines: the best other one, on the first fold's validation rows."""
    study, scored = evaluation.dataset.study, evaluation.walk.scored
    learners = study.agents or [name for name, model in study.kept_models.items() if not model.baseline]
    return max(learners, key=lambda name: scored[name].target.merit(evaluation.models[name].validation), default="")


def _baselines_as_good(evaluation: Evaluation, learner: str) -> list[str]:
    scored, model = evaluation.walk.scored, evaluation.walk.scored[learner]
    leads = {
        name: model.target.lead(scored.truth, model.outputs, evaluation.blocks, scored[name].outputs)
        for name, settings in evaluation.dataset.study.kept_models.items()
        if settings.baseline
    }
    return [name for name, lead in leads.items() if lead and lead.low <= 0]


def _profit(evaluation: Evaluation, backtests: Backtests, portfolio: TrackedPortfolio, holding_rung: str) -> Profit:
    blocks = evaluation.blocks
    returns = block_returns(portfolio, blocks)
    share = portfolio.performance().exposure / (evaluation.performances["buy_and_hold"][holding_rung].exposure or 1)
    excess = returns - share * block_returns(backtests.ladders["buy_and_hold"][holding_rung], blocks)
    return Profit(
        total=bootstrap.total(returns),
        excess=bootstrap.total(excess),
        one_block=len(returns) >= bootstrap.MIN_BLOCKS and bool(returns.max() >= returns.sum() > 0),
        is_holding=bool(excess @ excess < (1 - _HOLDING_SHARE) * (returns @ returns)),
    )


def _trading(evaluation: Evaluation, backtests: Backtests, request: Request) -> Trading:
    name, execution, performances = evaluation.walk.graded, backtests.period.execution, evaluation.performances
    model = backtests.models[name]
    tunings = [tuned.tuning for tuned in model.tuned if tuned.tuning]
    chose = [tuning.to_json() for tuning in tunings]
    # What the user has set was not tuned, and a plugin's parameters are no keys of the study.
    earlier = [] if execution.settings.strategy == "plugin" else request.tuned
    changed = [
        key
        for before, now in zip(earlier, chose, strict=False)
        for key, value in now.items()
        if before.get(key) != value and getattr(execution.settings, key) is None
    ]
    filters = any(tuning.threshold or tuning.hold_ms for tuning in tunings)
    return Trading(
        ladder=performances[name],
        at_mid=_profit(evaluation, backtests, backtests.ladders[name]["mid"], "mid"),
        # Holding costs nothing here, which makes it the harder to beat.
        after_costs=_profit(evaluation, backtests, backtests.final(name), "latency"),
        unfiltered={rung: portfolio.total_return for rung, portfolio in model.unfiltered.items()} if filters else {},
        horizon_ceiling=backtests.final("horizon_ceiling").total_return if "horizon_ceiling" in performances else None,
        break_even=evaluation.break_even.get(name),
        terms=assumptions.describe_terms(execution),
        retuned=list(chose[0]) if changed else [],
        strategy=evaluation.dataset.study.strategy_of(name),
        quoting=evaluation.quoting,
        by_queue={queue: portfolio.total_return for queue, portfolio in model.by_queue.items()},
        cautious=_profit(evaluation, backtests, model.by_queue["cautious"], "latency") if model.by_queue else None,
        lacks_trades=execution.settings.rests_orders and not assumptions.has_trades(execution.source),
    )
