"""From predictions and backtests to the run's results: scores, breakdowns, and the evidence for its verdict."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lobtui.audit import groupings
from lobtui.audit.verdict import Evidence, Trading, judge
from lobtui.dataset.prepared import Dataset
from lobtui.metrics import bootstrap
from lobtui.pipeline.evaluation import Scorecard
from lobtui.pipeline.fitting import Predicted
from lobtui.pipeline.trading import Traded
from lobtui.study import models

Json = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Findings:
    dataset: Dataset
    splits: dict[str, Predicted]  # validation, and test unless it stays untouched
    facts: dict[str, Json]
    traded: Traded | None
    alone: dict[str, np.ndarray]  # the outputs of per-symbol models, on the scored rows
    looks: int

    @property
    def scored_split(self) -> str:
        return list(self.splits)[-1]

    @property
    def _scored(self) -> Predicted:
        return self.splits[self.scored_split]

    @cached_property
    def _cards(self) -> dict[str, Scorecard]:
        classes = list(self.dataset.outcomes.classes)
        return {split: Scorecard(predicted.targets, classes) for split, predicted in self.splits.items()}

    @property
    def _card(self) -> Scorecard:
        return self._cards[self.scored_split]

    @cached_property
    def _blocks(self) -> np.ndarray:
        return groupings.blocks(self.dataset.samples, self._scored.rows, self.dataset.horizon_samples)

    @cached_property
    def models(self) -> dict[str, Json]:
        found = {name: dict(facts) for name, facts in self.facts.items()}
        for name, entry in found.items():
            for split, predicted in self.splits.items():
                entry[split] = self._cards[split].metrics(predicted.outputs[name])
                if len(predicted.members[name]) > 1:
                    entry.setdefault("seeds", {})[split] = self._cards[split].population(predicted.members[name])
            skill = self._card.skill(self._scored.outputs[name], self._blocks)
            entry["skill"] = skill and asdict(skill)
        return found

    def _best(self, names: list[str]) -> str:
        return max(names, key=lambda name: self._card.merit(self.models[name]["validation"]))

    @cached_property
    def backtests(self) -> dict[str, dict[str, Json]]:
        ladders = self.traded.ladders if self.traded else {}
        return {
            name: {rung: portfolio.metrics() for rung, portfolio in rungs.items()} for name, rungs in ladders.items()
        }

    @cached_property
    def _groupings(self) -> dict[str, groupings.Grouping]:
        samples, rows = self.dataset.samples, self._scored.rows
        found = {"period": groupings.periods(samples, rows)}
        if not samples.recipe.normalised:
            found["regime"] = groupings.regimes(samples, self.dataset.folds[0].train, rows)
        return found | {"symbol": groupings.symbols(samples, rows), "day": groupings.days(samples, rows)}

    @cached_property
    def breakdowns(self) -> dict[str, dict[str, list[Json]]]:
        return {name: {by: self._breakdown(name, by) for by in self._groupings} for name in self.models}

    def _breakdown(self, name: str, by: str) -> list[Json]:
        grouping, table = self._groupings[by], []
        profits = np.bincount(grouping.of_row, self._profits(name)) if self.traded else None
        order = np.argsort(grouping.of_row, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(grouping.of_row[order])) + 1):
            group = grouping.of_row[places[0]]
            card = Scorecard(self._card.targets[places], self._card.classes)
            row = {by: grouping.names[group]} | card.brief(self._scored.outputs[name][places])
            if profits is not None:
                row["net"] = float(profits[group] / self.dataset.study.backtest.capital)
            if by == "symbol" and self.dataset.held_out:
                row["held_out"] = row[by] in self.dataset.held_out
            if by == "symbol" and name in self.alone:
                alone = card.brief(self.alone[name][places])
                row |= {f"{key}_alone": value for key, value in alone.items() if key != "rows"}
            table.append(row)
        return table

    def _profits(self, strategy: str) -> np.ndarray:
        assert self.traded
        return np.concatenate(self.traded.headline(strategy).profits)

    def model_details(self, name: str) -> Json:
        details = {
            "curves": self._card.curves(self._scored.outputs[name]),
            "thresholds": self._cards["validation"].thresholds(self.splits["validation"].outputs[name]),
            "by": self.breakdowns[name],
        }
        if self.traded and name in self.traded.sensitivities:
            details["sensitivity"] = self.traded.sensitivities[name].curves()
        if self.traded and name in self.traded.tunings[0]:
            details["tuned"] = [dict(zip(("threshold", "hold_ms"), t[name], strict=True)) for t in self.traded.tunings]
        return details

    def break_even(self) -> dict[str, Json]:
        return {name: found.break_even() for name, found in self.traded.sensitivities.items()} if self.traded else {}

    def verdict(self) -> Json:
        kept, outputs, card = self.dataset.study.kept_models, self._scored.outputs, self._card
        name = self._best(list(kept))
        guess = next((outputs[other] for other, model in kept.items() if model.kind == "past_mean"), None)
        measure, reference, null = "direction AUC", "a coin toss", 0.5
        if not card.classes:
            measure, reference, null = "out-of-sample R²", "a forecast of no change", 0.0
        elif guess is not None:
            measure, reference, null = "lead in direction AUC", "the part of this label that is known in advance", 0.0
        baselines = [other for other, model in kept.items() if model.baseline]
        learners = [other for other in kept if other not in baselines]
        network = self._best(learners) if learners else ""
        leads = {other: card.skill(outputs[network], self._blocks, outputs[other]) for other in baselines if network}
        predicted = np.unique(outputs[name].argmax(axis=1))
        evidence = Evidence(
            model=name,
            measure=measure,
            reference=reference,
            null=null,
            skill=card.skill(outputs[name], self._blocks, guess),
            days=len(self.breakdowns[name]["day"]),
            looks=self.looks,
            dev="test" not in self.splits,
            simulated=self.dataset.samples.pool.simulated,
            trading=self._trading(name) if self.traded else None,
            matched_by=[other for other, lead in leads.items() if lead and lead.low <= 0],
            network=network,
            only_class=card.classes[predicted[0]] if card.classes and len(predicted) == 1 else "",
            parameters=self.facts.get(network, {}).get("parameters", 0),
            independent_samples=round(len(self.dataset.folds[0].train) / self.dataset.horizon_samples),
            skill_by_period=[row["direction_auc"] for row in self.breakdowns[name]["period"] if row["direction_auc"]],
            unchecked=[other for other, model in kept.items() if isinstance(model, models.Signal) and model.file],
        )
        return judge(evidence)

    def _trading(self, name: str) -> Trading:
        assert self.traded
        settings, samples, rows = self.dataset.study.backtest, self.dataset.samples, self._scored.rows
        net = list(self.backtests[name].values())[-1]
        profits = np.bincount(self._blocks, self._profits(name))
        opening = settings.capital + profits.cumsum() - profits
        returns = np.divide(profits, opening, out=np.zeros(len(profits)), where=opening > 0)
        # Holding costs nothing here, which makes it the harder to beat.
        moves = samples.mid[rows] / samples.before[rows] - 1
        excess = returns - net["exposure"] * np.bincount(self._blocks, moves) / len(self.traded.decisions.symbols)
        return Trading(
            ladder={rung: metrics["total_return"] for rung, metrics in self.backtests[name].items()},
            every_call={rung: p.total_return for rung, p in self.traded.every_call.get(name, {}).items()},
            trades=net["trades"],
            profit=bootstrap.total(returns),
            excess=bootstrap.total(excess),
            excess_return=float(excess.sum()),
            horizon_ceiling=self.traded.headline("horizon_ceiling").total_return,
            break_even=self.break_even().get(name, {}),
            assumptions=(
                f"{settings.latency_ms:g} ms of latency, {settings.execution} orders, capital of "
                f"{settings.capital:,.0f}, and a market that does not react to them"
            ),
        )
