"""The diagnostics of a long-short study. Returns here are means for each step, which is a day on daily bars."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Literal

import numpy as np
import polars as pl

from lobtui.backtest.basket import Basket, Panel
from lobtui.backtest.costs import YEAR_NS
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.sources.bars.source import BarSource
from lobtui.dataset.targets.predictions import Predictions
from lobtui.metrics import econometrics
from lobtui.metrics.performance import ReturnStats
from lobtui.metrics.thinning import thinned
from lobtui.results import panel as found
from lobtui.strategies.ranking import Ranking

KS = (1, 2, 5, 10, 20, 50, 100, 200)
PROFILE_BARS = 240
_YEAR_STEPS = 20  # a year with fewer is left out
_PROFILE_ROWS = 20_000
_LEAST_YEARS = 0.25  # for a yearly figure


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _t(returns: np.ndarray) -> float | None:
    return _number(econometrics.newey_west_t(returns))


@dataclass(frozen=True, eq=False)
class Diagnostician:
    dataset: Dataset
    panel: Panel
    scored: Predictions
    rankings: dict[str, Ranking]  # empty unless the top and the bottom k are picked
    ladders: Mapping[str, Mapping[str, Basket]]

    def diagnostics(self) -> found.PanelDiagnostics:
        study, strategies = self.dataset.study, [*self.scored.models, "reversal"]
        return found.PanelDiagnostics(
            k=study.backtest.k if self.rankings else None,
            decide_at=study.data.decide_at and str(study.data.decide_at),
            timing={name: self._timing(name) for name in strategies},
            years={name: self._years(name) for name in strategies},
            accuracy={name: self._accuracy(name) for name in self.scored.models},
            pairs=[self._pair(first, second) for first, second in combinations(strategies, 2)],
            factors={name: self._factors(name) for name in strategies},
            factor_source=self._regressors[1],
            profiles={**{name: self._profile(name) for name in strategies}, "all": self._path(self.panel.universe)},
            by_k={name: self._by_k(name) for name in strategies if self.rankings},
        )

    def _net(self, name: str) -> Basket:
        return self.ladders[name][self.panel.execution.final_rung]

    def _timing(self, name: str) -> found.Timing:
        net = self._net(name)
        stats, years = ReturnStats.of(net.returns), np.ptp(net.curve()[0]) / YEAR_NS
        return found.Timing(
            rungs={
                rung: found.MeanReturn(mean=basket.returns.mean(), t=_t(basket.returns))
                for rung, basket in self.ladders[name].items()
            },
            annual=stats.annual_return(years) if years > _LEAST_YEARS else None,
            sortino=stats.annual_sortino(years, self.panel.settings.risk_free) if years > _LEAST_YEARS else None,
            cut_short=net.cut_short,
        )

    def _dates(self, basket: Basket) -> pl.Series:
        """The day on which each step's return was realised."""
        moments = pl.Series(basket.curve()[0][1:] - 1).cast(pl.Datetime("ns", "UTC"))
        return moments.dt.convert_time_zone(self.panel.source.timezone).dt.date().alias("date")

    def _years(self, name: str) -> found.YearlyReturns:
        def by_year(basket: Basket) -> dict[str, float]:
            steps = pl.DataFrame({"year": self._dates(basket).dt.year().cast(pl.String), "return": basket.returns})
            years = steps.group_by("year", maintain_order=True).agg(pl.col("return").mean(), pl.len())
            return dict(years.filter(pl.col("len") >= pl.col("len").max().clip(0, _YEAR_STEPS)).drop("len").iter_rows())

        return found.YearlyReturns(mid=by_year(self.ladders[name]["mid"]), net=by_year(self._net(name)))

    def _losses(self, name: str) -> np.ndarray:
        """For each step, the share of wrong classes, or the mean squared error."""
        truth, model = self.scored.truth, self.scored[name]
        step = self.panel.step[self.scored.rows[truth.labelled]]
        counts = np.bincount(step)
        return np.bincount(step, model.target.losses(truth, model.outputs))[counts > 0] / counts[counts > 0]

    def _accuracy(self, name: str) -> found.DirectionTest:
        signs = self.scored.truth.signs
        z = econometrics.pesaran_timmermann(self.scored[name].signal[signs != 0] > 0, signs[signs != 0] > 0)
        return found.DirectionTest(z=_number(z), p=_number(econometrics.p_value(z)))

    def _pair(self, first: str, second: str) -> found.PairComparison:
        ours, theirs = self._net(first).picks, self._net(second).picks
        _, i, j = np.intersect1d(ours.rows, theirs.rows, assume_unique=True, return_indices=True)
        same = np.minimum(abs(ours.weights[i]), abs(theirs.weights[j])) @ (ours.weights[i] * theirs.weights[j] > 0)
        returns = [self._net(name).returns for name in (first, second)]
        t = np.nan
        if second in self.scored.models:
            t = econometrics.diebold_mariano(
                self._losses(first), self._losses(second), round(self.dataset.horizon_samples) - 1
            )
        symbols = np.bincount(self.panel.step[self.panel.universe]).clip(1)
        return found.PairComparison(
            first=first,
            second=second,
            dm_t=_number(t),
            dm_p=_number(econometrics.p_value(t)),
            return_t=_t(returns[0] - returns[1]),
            shared=same / max(np.abs(ours.weights).sum(), 1e-12),
            by_chance=np.mean(np.minimum(self.panel.settings.k / symbols, 0.5)) if self.rankings else None,
            correlation=np.corrcoef(returns)[0, 1] if all(map(np.ptp, returns)) else None,
        )

    @cached_property
    def _regressors(self) -> tuple[pl.DataFrame, Literal["french", "universe"]]:
        """By step. Without Kenneth French's factors for most of these days, the universe stands in for the market."""
        assert isinstance(self.panel.source, BarSource)
        reversal, history = self.ladders["reversal"]["mid"], self.panel.source.history
        steps = pl.DataFrame([self._dates(reversal), pl.Series("reversal", reversal.returns)])
        if history.factors is not None and history.interval == "1d":
            known = steps.join(
                history.factors.drop("risk_free", strict=False), "date", how="left", maintain_order="left"
            )
            if known.drop_nulls().height * 2 > steps.height:
                return known.select(pl.exclude("date", "reversal"), "reversal"), "french"
        return steps.select(market=self.ladders["buy_and_hold"]["mid"].returns, reversal="reversal"), "universe"

    def _factors(self, name: str) -> found.FactorRegression | None:
        """Before costs, from close to close as the factors are."""
        table = self._regressors[0].drop("reversal") if name == "reversal" else self._regressors[0]
        rows = table.with_columns(own=self.ladders[name]["mid"].returns).drop_nulls().to_numpy()
        if len(rows) < 5 * rows.shape[1]:
            return None
        fit = econometrics.regression(rows[:, -1], rows[:, :-1])
        terms = zip(["alpha", *table.columns], fit.coefficients.tolist(), map(_number, fit.t), strict=True)
        coefficients = {term: found.Coefficient(value=value, t=t) for term, value, t in terms}
        return found.FactorRegression(terms=coefficients, r2=_number(fit.r2), steps=len(rows))

    def _path(self, rows: np.ndarray) -> list[float]:
        """Mean returns of the bars up to these, summed from the earliest."""
        rows, mid = thinned(rows, _PROFILE_ROWS), self.panel.source.mid
        earlier = rows[:, None] - np.arange(PROFILE_BARS)[::-1]
        there = earlier > self.panel.first[rows, None]
        returns = np.where(there, mid[earlier.clip(1)] / mid[earlier.clip(1) - 1] - 1, 0)
        return np.cumsum(returns.sum(axis=0) / there.sum(axis=0).clip(1)).round(5).tolist()

    def _profile(self, name: str) -> found.PickPaths:
        picks = self._net(name).picks
        long, short = picks.rows[picks.weights > 0], picks.rows[picks.weights < 0]
        return found.PickPaths(long=self._path(long), short=self._path(short))

    def _by_k(self, name: str) -> list[found.ReturnsAtK]:
        ranking, settings, execution, table = self.rankings[name], self.panel.settings, self.panel.execution, []
        for k in sorted({settings.k, *(k for k in KS if 2 * k <= ranking.among.max(initial=0))}):
            picks = ranking.picks(execution, k)
            mid, net = (
                self.panel.price(picks, own).returns for own in (execution.ladder["mid"], execution.final_costs)
            )
            table.append(found.ReturnsAtK(k=k, mid=mid.mean(), deviation=net.std(), mean=net.mean(), t=_t(net)))
        return table
