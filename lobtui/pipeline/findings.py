"""From predictions and backtests to the run's results: scores, breakdowns, and the evidence for its verdict."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lobtui.audit import groupings
from lobtui.audit.verdict import Evidence, Trading, judge
from lobtui.dataset.prepared import Dataset
from lobtui.metrics import bootstrap
from lobtui.models.base import from_direction
from lobtui.pipeline import venue
from lobtui.pipeline.evaluation import Scorecard
from lobtui.pipeline.fitting import Predicted
from lobtui.pipeline.trading import Traded
from lobtui.study import models

Json = dict[str, Any]
MAX_TABLED_SYMBOLS = 30


@dataclass(frozen=True, eq=False)
class Findings:
    dataset: Dataset
    splits: dict[str, Predicted]  # validation, and test unless it stays untouched
    facts: dict[str, Json]
    traded: Traded | None
    alone: dict[str, np.ndarray]  # the outputs of per-symbol models, on the scored rows
    looks: int
    tried: int = 0  # by the sweep that this run won
    spent: int = 0  # test rows left out, since that sweep validated on them
    graded: str = ""  # the model that it ranked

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
                entry[split] = self._cards[split].metrics(self._called(predicted, name))
                if len(predicted.members[name]) > 1 and name not in predicted.agents:
                    entry.setdefault("seeds", {})[split] = self._cards[split].population(predicted.members[name])
            if self.traded and name in self.traded.seeds:
                entry["validation"]["net"] = self.traded.validation[name]
                entry["net_by_seed"] = self.traded.seeds[name]
            skill = self._card.skill(self._scored.outputs[name], self._blocks)
            entry["skill"] = skill and asdict(skill)
        return found

    def _called(self, predicted: Predicted, name: str) -> np.ndarray:
        """Outputs over the label's classes. An agent's lean towards long or short stands for its call."""
        outputs = predicted.outputs[name]
        return (
            from_direction(self._card.direction(outputs), len(self._card.classes))
            if name in predicted.agents
            else outputs
        )

    def _best(self, names: list[str]) -> str:
        if agents := [name for name in names if name in self._scored.agents]:
            return max(agents, key=lambda name: self.models[name]["validation"]["net"])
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
        if not venue.untradable(samples):
            found["regime"] = groupings.regimes(samples, self.dataset.folds[0].train, rows)
        if len(samples.symbols) <= MAX_TABLED_SYMBOLS or not samples.history:
            found["symbol"] = groupings.symbols(samples, rows)
        return found | groupings.calendar(samples, rows)

    @cached_property
    def breakdowns(self) -> dict[str, dict[str, list[Json]]]:
        return {name: {by: self._breakdown(name, by) for by in self._groupings} for name in self.models}

    def _breakdown(self, name: str, by: str) -> list[Json]:
        grouping, table = self._groupings[by], []
        profits = np.bincount(grouping.of_row, self._profits(name)) if self.traded else None
        order, outputs = np.argsort(grouping.of_row, kind="stable"), self._called(self._scored, name)
        for places in np.split(order, np.flatnonzero(np.diff(grouping.of_row[order])) + 1):
            group = grouping.of_row[places[0]]
            card = Scorecard(self._card.targets[places], self._card.classes)
            row = {by: grouping.names[group]} | card.brief(outputs[places])
            if profits is not None:
                row["net"] = float(profits[group] / self.dataset.study.backtest.capital)
            if by == "symbol" and self.dataset.held_out:
                row["held_out"] = row[by] in self.dataset.held_out
            if by == "symbol" and name in self.alone:
                alone = card.brief(self.alone[name][places])
                row |= {f"{key}_alone": value for key, value in alone.items() if key != "rows"}
            table.append(row)
        return table

    def _profits(self, strategy: str, rung: str | None = None) -> np.ndarray:
        assert self.traded
        return np.concatenate((self.traded.ladders[strategy][rung] if rung else self.traded.headline(strategy)).profits)

    def _block_returns(self, strategy: str, rung: str | None = None) -> np.ndarray:
        profits = np.bincount(self._blocks, self._profits(strategy, rung))
        opening = self.dataset.study.backtest.capital + profits.cumsum() - profits
        return np.divide(profits, opening, out=np.zeros(len(profits)), where=opening > 0)

    def model_details(self, name: str) -> Json:
        details = {
            "curves": self._card.curves(self._called(self._scored, name)),
            "thresholds": self._cards["validation"].thresholds(self.splits["validation"].outputs[name]),
            "by": self.breakdowns[name],
        }
        if not self._card.classes:
            details["errors"] = self._card.errors(self._scored.outputs[name])
        if self.traded and name in self.traded.sensitivities:
            details["sensitivity"] = self.traded.sensitivities[name].curves()
        if self.traded and name in self.traded.tunings[0]:
            details["tuned"] = [dict(zip(("threshold", "hold_ms"), t[name], strict=True)) for t in self.traded.tunings]
        return details

    def break_even(self) -> dict[str, Json]:
        return {name: found.break_even() for name, found in self.traded.sensitivities.items()} if self.traded else {}

    def verdict(self) -> Json:
        kept, outputs, card = self.dataset.study.kept_models, self._scored.outputs, self._card
        name = self.graded or self._best(list(kept))
        guess = next((outputs[other] for other, model in kept.items() if model.kind == "past_mean"), None)
        measure, reference, null = "direction AUC", "a coin toss", 0.5
        if not card.classes:
            measure, reference, null = "out-of-sample R²", "a forecast of no change", 0.0
        elif guess is not None:
            measure, reference, null = "lead in direction AUC", "the part of this label that is known in advance", 0.0
        skill = card.skill(outputs[name], self._blocks, guess)
        if agent := name in self._scored.agents:
            measure, reference, null = "log return at the mid", "staying flat", 0.0
            skill = bootstrap.total(np.log1p(self._block_returns(name, "mid").clip(-0.999)))
        samples = self.dataset.samples
        baselines = [other for other, model in kept.items() if model.baseline]
        learners = [other for other in kept if other not in baselines]
        network = self._best(learners) if learners else ""
        leads = {
            other: card.skill(outputs[network], self._blocks, outputs[other])
            for other in baselines
            if network and not agent
        }
        predicted = np.unique(outputs[name].argmax(axis=1))
        evidence = Evidence(
            model=name,
            measure=measure,
            reference=reference,
            null=null,
            skill=skill,
            is_reference=kept[name].kind in ("repeat", "majority") and len(kept) > 1,
            form="+.4f" if agent else ".4f" if skill and abs(skill.value - null) < 0.01 else ".3f",
            survivorship=samples.history.survivorship if samples.history else "",
            days=len(np.unique(samples.day[self._scored.rows])),
            looks=self.looks,
            tried=self.tried,
            spent=self.spent,
            dev="test" not in self.splits,
            simulated=samples.pool.simulated,
            trading=self._trading(name) if self.traded else None,
            matched_by=[other for other, lead in leads.items() if lead and lead.low <= 0],
            network=network,
            only_class=card.classes[predicted[0]] if card.classes and len(predicted) == 1 and not agent else "",
            parameters=self.facts.get(network, {}).get("parameters", 0) * ("layers" in self.facts.get(network, {})),
            independent_samples=round(len(self.dataset.folds[0].train) / self.dataset.horizon_samples),
            skill_by_period=[row["direction_auc"] for row in self.breakdowns[name]["period"] if row["direction_auc"]],
            unchecked=[other for other, model in kept.items() if isinstance(model, models.Signal) and model.file],
        )
        return judge(evidence)

    def _trading(self, name: str) -> Trading:
        assert self.traded
        net = list(self.backtests[name].values())[-1]
        returns, ceiling = self._block_returns(name), self.traded.ladders.get("horizon_ceiling")
        # Holding costs nothing here, which makes it the harder to beat.
        held = self.backtests["buy_and_hold"]["latency"]["exposure"]
        excess = returns - net["exposure"] / (held or 1) * self._block_returns("buy_and_hold", "latency")
        return Trading(
            ladder={rung: metrics["total_return"] for rung, metrics in self.backtests[name].items()},
            every_call={rung: p.total_return for rung, p in self.traded.every_call.get(name, {}).items()},
            trades=net["trades"],
            profit=bootstrap.total(returns),
            excess=bootstrap.total(excess),
            excess_return=float(excess.sum()),
            horizon_ceiling=self.traded.headline("horizon_ceiling").total_return if ceiling else None,
            break_even=self.break_even().get(name, {}),
            assumptions=venue.assumptions(self.dataset.samples),
        )
