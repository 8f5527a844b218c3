"""What the critics of a long-short study ask. Returns here are means for each step, which is a day on daily bars."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from lobtui.backtest.basket import Basket, Panel, Picks, Ranking
from lobtui.backtest.terms import YEAR_NS, Terms
from lobtui.dataset.prepared import Dataset
from lobtui.metrics import econometrics
from lobtui.pipeline.evaluation import Scorecard
from lobtui.pipeline.fitting import Predicted

Json = dict[str, Any]
KS = (1, 2, 5, 10, 20, 50, 100, 200)
PROFILE_BARS = 240
_YEAR_STEPS = 20  # a year with fewer is left out
_PROFILE_ROWS = 20_000


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _mean(returns: np.ndarray) -> Json:
    return {"mean": float(returns.mean()), "t": _number(econometrics.newey_west_t(returns))}


@dataclass(frozen=True, eq=False)
class Questions:
    dataset: Dataset
    panel: Panel
    scored: Predicted
    card: Scorecard
    rankings: dict[str, Ranking]
    picks: dict[str, Picks]
    ladders: Mapping[str, Mapping[str, Basket]]
    basket: Callable[[Picks, Terms], Basket]

    def answers(self) -> Json:
        study, strategies = self.dataset.study, [*self.scored.outputs, "reversal"]
        return {
            "k": study.backtest.k,
            "decide_at": study.data.decide_at and str(study.data.decide_at),
            "timing": {name: self._timing(name) for name in strategies},
            "years": {name: self._years(name) for name in strategies},
            "accuracy": {name: self._accuracy(name) for name in self.scored.outputs},
            "pairs": [self._pair(*pair) for pair in combinations(strategies, 2)],
            "factors": {name: self._factors(name) for name in strategies},
            "factor_source": self._regressors[1],
            "profiles": {name: self._profile(name) for name in strategies} | {"all": self._path(self.panel.universe)},
            "by_k": {name: self._by_k(name) for name in strategies},
        }

    def _net(self, name: str) -> Basket:
        return list(self.ladders[name].values())[-1]

    def _timing(self, name: str) -> Json:
        net = self._net(name)
        years = (net.curve[0][0][-1] - net.curve[0][0][0]) / YEAR_NS or np.nan
        annual = max(1 + net.total_return, 0) ** (1 / years) - 1 if years > 0.25 else np.nan
        downside = np.sqrt(np.mean(net.returns.clip(max=0) ** 2) * len(net.returns) / years) or np.nan
        rungs = {rung: _mean(basket.returns) for rung, basket in self.ladders[name].items()}
        return {
            "rungs": rungs,
            "annual": _number(annual),
            "sortino": _number(annual / downside),
            "cut_short": net.cut_short,
        }

    def _dates(self, basket: Basket) -> pl.Series:
        """The day on which each step's return was realised."""
        moments = pl.Series(basket.curve[0][0][1:] - 1).cast(pl.Datetime("ns", "UTC"))
        return moments.dt.convert_time_zone(self.dataset.samples.pool.parts[0].timezone).dt.date().alias("date")

    def _years(self, name: str) -> Json:
        def by_year(basket: Basket) -> dict[str, float]:
            steps = pl.DataFrame({"year": self._dates(basket).dt.year().cast(pl.String), "return": basket.returns})
            years = steps.group_by("year", maintain_order=True).agg(pl.col("return").mean(), pl.len())
            return dict(years.filter(pl.col("len") >= pl.col("len").max().clip(0, _YEAR_STEPS)).drop("len").iter_rows())

        return {"mid": by_year(self.ladders[name]["mid"]), "net": by_year(self._net(name))}

    def _losses(self, name: str) -> np.ndarray:
        """For each step, the share of wrong classes, or the mean squared error."""
        card, known = self.card, self.card.labelled
        outputs, step = self.scored.outputs[name][known], self.panel.step[self.scored.rows[known]]
        errors = (
            outputs.argmax(axis=1) != card.targets[known]
            if card.classes
            else np.mean((outputs - card.targets[known]) ** 2, axis=1)
        )
        counts = np.bincount(step)
        return np.bincount(step, errors)[counts > 0] / counts[counts > 0]

    def _accuracy(self, name: str) -> Json:
        moved = self.card.moves != 0
        z = econometrics.pesaran_timmermann(
            self.card.direction(self.scored.outputs[name])[moved] > 0, self.card.moves[moved] > 0
        )
        return {"z": _number(z), "p": _number(econometrics.p_value(z))}

    def _pair(self, first: str, second: str) -> Json:
        ours, theirs = self.picks[first], self.picks[second]
        _, i, j = np.intersect1d(ours.rows, theirs.rows, assume_unique=True, return_indices=True)
        same = np.minimum(abs(ours.weights[i]), abs(theirs.weights[j])) @ (ours.weights[i] * theirs.weights[j] > 0)
        returns = [self._net(name).returns for name in (first, second)]
        t = np.nan
        if second in self.scored.outputs:
            t = econometrics.diebold_mariano(
                self._losses(first), self._losses(second), round(self.dataset.horizon_samples) - 1
            )
        return {
            "first": first,
            "second": second,
            "dm_t": _number(t),
            "dm_p": _number(econometrics.p_value(t)),
            "return_t": _mean(returns[0] - returns[1])["t"],
            "shared": float(same / max(np.abs(ours.weights).sum(), 1e-12)),
            "by_chance": float(
                np.mean(
                    np.minimum(
                        self.dataset.study.backtest.k / np.bincount(self.panel.step[self.panel.universe]).clip(1), 0.5
                    )
                )
            ),
            "correlation": float(np.corrcoef(returns)[0, 1]) if all(map(np.ptp, returns)) else None,
        }

    @cached_property
    def _regressors(self) -> tuple[pl.DataFrame, str]:
        """By step. Without Kenneth French's factors for most of these days, the universe stands in for the market."""
        reversal, history = self.ladders["reversal"]["mid"], self.dataset.samples.history
        steps = pl.DataFrame([self._dates(reversal), pl.Series("reversal", reversal.returns)])
        if history and history.factors is not None and history.interval == "1d":
            known = steps.join(
                history.factors.drop("risk_free", strict=False), "date", how="left", maintain_order="left"
            )
            if known.drop_nulls().height * 2 > steps.height:
                return known.select(pl.exclude("date", "reversal"), "reversal"), "french"
        return steps.select(market=self.ladders["buy_and_hold"]["mid"].returns, reversal="reversal"), "universe"

    def _factors(self, name: str) -> Json | None:
        """Before costs, from close to close as the factors are."""
        table = self._regressors[0].drop(*["reversal"] * (name == "reversal"))
        rows = table.with_columns(own=self.ladders[name]["mid"].returns).drop_nulls().to_numpy()
        if len(rows) < 5 * rows.shape[1]:
            return None
        fit = econometrics.regression(rows[:, -1], rows[:, :-1])
        terms = zip(["alpha", *table.columns], fit.coefficients.tolist(), map(_number, fit.t), strict=True)
        return {
            "terms": {term: {"value": value, "t": t} for term, value, t in terms},
            "r2": _number(fit.r2),
            "steps": len(rows),
        }

    def _path(self, rows: np.ndarray) -> list[float]:
        """Mean returns of the bars up to these, summed from the earliest."""
        rows, mid = rows[:: len(rows) // _PROFILE_ROWS + 1], self.dataset.samples.mid
        earlier = rows[:, None] - np.arange(PROFILE_BARS)[::-1]
        there = earlier > self.panel.first[rows, None]
        returns = np.where(there, mid[earlier.clip(1)] / mid[earlier.clip(1) - 1] - 1, 0)
        return np.cumsum(returns.sum(axis=0) / there.sum(axis=0).clip(1)).round(5).tolist()

    def _profile(self, name: str) -> Json:
        picks = self.picks[name]
        return {"long": self._path(picks.rows[picks.weights > 0]), "short": self._path(picks.rows[picks.weights < 0])}

    def _by_k(self, name: str) -> list[Json]:
        ranking, settings, table = self.rankings[name], self.dataset.study.backtest, []
        for k in sorted({settings.k, *(k for k in KS if 2 * k <= ranking.among.max(initial=0))}):
            picks = ranking.picks(k, settings.shorts)
            gross, net = (self.basket(picks, b.terms).returns for b in (self.ladders[name]["mid"], self._net(name)))
            table.append({"k": k, "mid": float(gross.mean()), "deviation": float(net.std()), **_mean(net)})
        return table
