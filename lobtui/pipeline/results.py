"""From predictions and backtests to a run's result."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lobtui import spill
from lobtui.audit.groupings import Grouping, groupings
from lobtui.dataset import selection
from lobtui.dataset.prepared import Dataset
from lobtui.errors import LeakError
from lobtui.events.types import Prepared
from lobtui.metrics.grouping import groups, tally
from lobtui.pipeline.context import RunContext
from lobtui.pipeline.decay import decay
from lobtui.pipeline.executing import Executions
from lobtui.pipeline.importance import Importance
from lobtui.pipeline.quoting import quoting_result
from lobtui.pipeline.trading import Backtests
from lobtui.pipeline.walk_forward import Walk
from lobtui.results.backtest import BreakEven, Performance
from lobtui.results.execution import Shortfall
from lobtui.results.models import GroupScores, ModelDetails, ModelResult
from lobtui.results.panel import RankIc
from lobtui.results.quoting import Quoting
from lobtui.results.run import Details, LeakResult, RunResult, Verdict
from lobtui.results.understanding import Comparison
from lobtui.sessions.requests import FORMAT

_NAMED_SYMBOLS = 5


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Every model's scores and every strategy's performance, each computed once."""

    dataset: Dataset
    walk: Walk
    backtests: Backtests | None
    executions: Executions | None = None  # in their place, where the strategy is not for profit

    @cached_property
    def blocks(self) -> np.ndarray:
        return self.dataset.source.blocks(self.walk.scored.rows, self.dataset.horizon_samples)

    @cached_property
    def models(self) -> dict[str, ModelResult]:
        return {name: self._model(name) for name in self.walk.facts}

    def _model(self, name: str) -> ModelResult:
        scored, traded = self.walk.scored, self.backtests and self.backtests.models[name]
        target, nets = scored[name].target, {"validation": traded.tuned[0].net} if traded and traded.tuned else {}
        splits, settings = self.walk.splits.items(), self.dataset.study.kept_models.get(name)
        seeds = {split: target.seed_scores(own.truth, own[name].members) for split, own in splits}
        return ModelResult(
            **self.walk.facts[name].to_json(),
            **{split: target.scores(own.truth, own[name].outputs, nets.get(split)) for split, own in splits},
            **_given(
                seeds=seeds if any(seeds.values()) else None,
                constant=settings and settings.is_reference,
                chosen=list(scored[name].choices),
                net_by_seed=[seed.total_return for seed in traded.seeds] if traded else None,
            ),
            skill=target.skill(scored.truth, scored[name].outputs, self.blocks),
        )

    def block_starts_ns(self) -> list[int]:
        ts, rows = self.dataset.source.ts, self.walk.scored.rows
        starts = np.full(self.blocks.max() + 1, np.iinfo(np.int64).max)
        for own in spill.pieces(len(rows)):
            np.minimum.at(starts, self.blocks[own], ts[rows[own]])
        return sorted(starts[tally(self.blocks) > 0].tolist())

    def comparisons(self) -> dict[str, Comparison]:
        """Each model against the best of the other baselines, as the first fold's validation rows rank them."""
        scored, settings, found = self.walk.scored, self.dataset.study.kept_models, {}
        baselines = [name for name, own in settings.items() if own.baseline]
        baselines.sort(key=lambda name: -scored[name].target.merit(self.models[name].validation))
        for name, model in self.models.items():
            against = next((other for other in baselines if other != name), None)
            if against and not (model.constant or model.is_agent):
                lead = scored[name].target.lead(
                    scored.truth, scored[name].outputs, self.blocks, scored[against].outputs
                )
                found[name] = Comparison(against=against, difference=lead)
        return found

    @cached_property
    def performances(self) -> dict[str, dict[str, Performance]]:
        ladders = self.backtests.ladders if self.backtests else {}
        return {name: {rung: own.performance() for rung, own in ladder.items()} for name, ladder in ladders.items()}

    @cached_property
    def break_even(self) -> dict[str, BreakEven]:
        models = self.backtests.models if self.backtests else {}
        return {name: model.sensitivity.break_even() for name, model in models.items() if model.sensitivity}

    @cached_property
    def quoting(self) -> Quoting | None:
        return quoting_result(self.backtests, self.walk.graded, self.blocks) if self.backtests else None

    @cached_property
    def shortfalls(self) -> dict[str, Shortfall]:
        return self.executions.shortfalls(self.blocks) if self.executions else {}

    @cached_property
    def breakdowns(self) -> dict[str, dict[str, list[GroupScores]]]:
        each = groupings(self.dataset.source, self.dataset.folds[0].train, self.walk.scored.rows)
        tables = {by: self._breakdowns(by, grouping) for by, grouping in each.items()}
        return {name: {by: own[name] for by, own in tables.items()} for name in self.models}

    def _breakdowns(self, by: str, grouping: Grouping) -> dict[str, list[GroupScores]]:
        scored, tables = self.walk.scored, {name: list[GroupScores]() for name in self.models}
        nets = {name: self.backtests.final(name) for name in self.models} if self.backtests else {}
        returns = {name: tally(grouping.of_row, net.profits()) / net.capital for name, net in nets.items()}
        for places in groups(grouping.of_row):
            group, truth = grouping.of_row[places[0]], scored.truth[places]
            for name, table in tables.items():
                target, row = scored[name].target, {by: grouping.names[group], "rows": truth.labelled.sum()}
                row |= target.main_scores(truth, spill.take(scored[name].outputs, places)).to_json()
                if returns:
                    row["net"] = returns[name][group]
                if by == "symbol" and self.dataset.held_out:
                    row["held_out"] = row[by] in self.dataset.held_out
                if by == "symbol" and name in self.walk.alone:
                    alone = target.main_scores(truth, self.walk.alone[name][places])
                    row |= {f"{score}_alone": value for score, value in alone.to_json().items()}
                table.append(GroupScores(**row))
        return tables

    def details(self, name: str) -> ModelDetails:
        scored, validation = self.walk.scored, self.walk.validation
        target, traded = scored[name].target, self.backtests and self.backtests.models[name]
        importance = self.walk.importances.get(name, Importance({}, {}))
        return ModelDetails(
            curves=target.curves(scored.truth, scored[name].outputs),
            thresholds=target.thresholds(validation.truth, validation[name].outputs),
            by=self.breakdowns[name],
            importance=importance.groups,
            column_importance=importance.columns,
            **_given(
                errors=target.errors(scored.truth, scored[name].outputs),
                sensitivity=traded and traded.sensitivity and traded.sensitivity.curves(),
                by_queue=traded and {model: own.total_return for model, own in traded.by_queue.items()},
                tuned=traded and [tuned.tuning for tuned in traded.tuned if tuned.tuning],
            ),
        )

    def rank_ic(self) -> list[RankIc] | None:
        dataset, scored = self.dataset, self.walk.scored
        splits = {"train": dataset.folds[0].train, self.walk.split: scored.truth.known(scored.rows)[0]}
        return dataset.source.rank_ic(dataset.labels.moves, splits, round(dataset.horizon_samples) - 1)


def run_result(context: RunContext, evaluation: Evaluation, counts: Prepared, verdict: Verdict) -> RunResult:
    dataset, walk, source = evaluation.dataset, evaluation.walk, evaluation.dataset.source
    if absent := source.unscored_symbols(walk.scored.rows):
        others = f" and {len(absent) - _NAMED_SYMBOLS} more" if len(absent) > _NAMED_SYMBOLS else ""
        context.remark(
            f"The scored period has no samples of {', '.join(absent[:_NAMED_SYMBOLS])}{others}. Set data.start and "
            "data.end to dates that all have."
        )
    return RunResult(
        **_identity(context),
        status="finished",
        device=max(facts.device or "cpu" for facts in walk.facts.values()),  # "cpu" sorts before any GPU
        data=selection.describe(source.pool, source.resolution.interval, source.dates),
        simulated=source.pool.simulated,
        verdict=verdict,
        leak_check="no leak found",
        picked=context.run.request().is_picked,
        remarks=context.remarks,
        rows=counts.rows | {walk.split: int(walk.scored.truth.labelled.sum())},
        labels=counts.labels,
        horizons_ms=dataset.labels.horizons_ms,
        models=evaluation.models,
        backtests=evaluation.performances,
        break_even=evaluation.break_even,
        comparisons=evaluation.comparisons(),
        decay=decay(dataset, walk.scored),
        **_given(questions=evaluation.backtests and evaluation.backtests.diagnostics, rank_ic=evaluation.rank_ic()),
        **_given(quoting=evaluation.quoting, execution=evaluation.shortfalls),
        details=Details(
            split=walk.split,
            classes=list(dataset.target.classes),
            timezone=source.timezone,
            features=source.groups,
            interval=source.resolution.interval,
            units=dataset.target.units,
            block_starts_ns=evaluation.block_starts_ns(),
            models={name: evaluation.details(name) for name in evaluation.models},
        ),
    )


def leak_result(context: RunContext, error: LeakError) -> LeakResult:
    verdict = Verdict(model=None, grade="leak", reasons=[str(error)], deciding=1, assumptions=[])
    return LeakResult(**_identity(context), status="failed", device="cpu", verdict=verdict)


def _identity(context: RunContext) -> dict[str, Any]:
    run = context.run
    where = {"format": FORMAT, "run": run.id, "session": run.session.id}
    return where | {"study": context.study.name, "dev": context.dev, "parent": run.request().parent}


def _given(**fields: Any) -> dict[str, Any]:
    """The optional fields that have something in them. The others stay out of the JSON."""
    return {name: value for name, value in fields.items() if value}
