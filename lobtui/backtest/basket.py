"""Trading a panel as one portfolio, whose weights are set anew at every bar."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from lobtui.backtest import matching
from lobtui.backtest.costs import IMMEDIATE, Costs
from lobtui.backtest.execution import BarExecution
from lobtui.backtest.market import bars_missed
from lobtui.backtest.rebalancing import Plan, Record, State, rebalance
from lobtui.backtest.simulator import Portfolio, Simulator
from lobtui.backtest.summary import Summary
from lobtui.results.backtest import Performance


@dataclass(frozen=True, eq=False)
class Picks:
    rows: np.ndarray  # sorted samples
    weights: np.ndarray
    steps: np.ndarray  # of each
    flat: bool = False  # whether every position is closed and opened again at each step
    bands: np.ndarray | None = None  # the no-trade band of each, as a weight

    @cached_property
    def by_step(self) -> np.ndarray:
        """Their order by step, and then by symbol."""
        return np.argsort(self.steps, kind="stable")


class Panel(Simulator[Picks]):
    """The steps from the first of some samples to the last, and every sample in between."""

    def __init__(self, execution: BarExecution, rows: np.ndarray, universe: np.ndarray) -> None:
        """`universe` has every sample that could be picked."""
        super().__init__(execution, rows)
        source, self.universe = execution.source, universe
        self.market = execution.bars.market(slice(0, len(source)))
        slots = np.unique(source.seq)
        self.step = np.searchsorted(slots, source.seq) - np.searchsorted(slots, source.seq[rows].min())
        self.steps = int(self.step[rows].max()) + 1
        self.bars_left = len(slots) - int(np.searchsorted(slots, source.seq[rows].max())) - 1
        self.first = source.stretch_starts()
        self._times: dict[int, np.ndarray] = {}

    def price(self, targets: Picks, costs: Costs, capital: float | None = None) -> "Basket":
        return Basket(self, targets, costs, capital or self.execution.capital)

    def track(self, targets: Picks, costs: Costs, in_full: bool) -> "Basket":
        return self.price(targets, costs)

    def run(self, portfolios: Sequence[Portfolio], progress: Callable[[int, int], None]) -> None:
        """A basket is priced as it is made."""

    def ever_holds(self, targets: Picks) -> bool:
        return bool(targets.weights.any())

    def past_return(self, rows: np.ndarray, bars: int) -> np.ndarray:
        mid = self.source.mid
        return np.where(rows - bars >= self.first[rows], mid[rows] / mid[np.maximum(rows - bars, 0)] - 1, np.nan)

    def equal_weights(self) -> Picks:
        steps = self.step[self.universe]
        return Picks(self.universe, 1 / np.bincount(steps)[steps], steps)

    def wait(self, latency_ns: int) -> int:
        """The bars from a decision to the one whose open its order meets, or 0 if it trades at its own close."""
        return 0 if latency_ns == IMMEDIATE else 1 + bars_missed(latency_ns, self.execution.bar_ns)

    def times(self, wait: int) -> np.ndarray:
        """When each step's orders have all been met, and the last step's are closed. The data may end before that."""
        if wait not in self._times:
            count = max(min(self.steps, self.steps + self.bars_left - wait - 1), 1) + 1
            steps, ts = self.step - wait, np.zeros(count, np.int64)
            within = (steps >= 0) & (steps < count)
            np.maximum.at(ts, steps[within], self.market.ts[int(not wait) :: 2][within])
            self._times[wait] = np.maximum.accumulate(np.maximum(ts, self.source.ts[self.rows].min()))
        return self._times[wait]


class Basket:
    """Picks under one set of costs."""

    def __init__(self, panel: Panel, picks: Picks, costs: Costs, capital: float) -> None:
        self.picks, self.costs, self.capital, self._panel = picks, costs, capital, panel
        wait, order = panel.wait(costs.latency_ns), picks.by_step
        self._ts, rows = panel.times(wait), picks.rows[order]
        self.steps, edges = len(self._ts) - 1, np.searchsorted(picks.steps[order], np.arange(len(self._ts)))
        bands = np.zeros(len(rows)) if picks.bands is None else picks.bands[order]
        self._plan = Plan(edges, rows, panel.source.symbol[rows], picks.weights[order], bands, picks.flat, wait)
        self._record, (self._count, self.cut_short, self._exposure) = self._traded(fills=0)
        equity = self._record.equity
        self.returns = np.divide(np.diff(equity), equity[:-1], out=np.zeros(self.steps), where=equity[:-1] > 0)

    def _traded(self, fills: int) -> tuple[Record, tuple[int, int, float]]:
        """Run the plan, keeping so many fills."""
        panel, offsets, count = self._panel, self._panel.source.offsets, len(self._panel.source.symbols)
        state = State(
            accounts=np.zeros((count, matching.ACCOUNT_WIDTH)),
            values=np.zeros(count),
            sample=offsets[:-1].copy(),
            last_sample=offsets[1:] - 1,
            pick=np.zeros(count, np.int64),
            held=np.zeros(count, np.int64),
            taken=np.zeros((2, 0, 3)),
        )
        equity, profits = np.append(self.capital, np.zeros(self.steps)), np.zeros(len(self._plan.samples))
        record = Record(equity, profits, np.empty((fills + 1, matching.FILL_WIDTH)))
        return record, rebalance(panel.market, panel.step, self._plan, self.costs, state, record)

    @property
    def total_return(self) -> float:
        return float(self._record.equity[-1] / self.capital - 1)

    @cached_property
    def traded(self) -> float:
        return matching.traded_value(self._fills(), self.costs.multiplier)

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Each step's equity stands at the time when it was realised."""
        return self._ts, self._record.equity

    def profits(self) -> np.ndarray:
        """For each of the panel's rows. Those of other picks go to a row of their step."""
        panel, rows, stand_in = self._panel, self._plan.samples, np.zeros(self._panel.steps, np.int64)
        stand_in[panel.step[panel.rows]] = np.arange(len(panel.rows))
        places = np.searchsorted(panel.rows, rows).clip(max=len(panel.rows) - 1)
        places = np.where(panel.rows[places] == rows, places, stand_in[panel.step[rows]])
        return np.bincount(places, self._record.profits, len(panel.rows))

    def _fills(self) -> np.ndarray:
        return self._traded(self._count)[0].fills[:-1]

    def fills(self) -> tuple[np.ndarray, np.ndarray]:
        fills = self._fills()
        times = self._panel.market.ts[fills[:, matching.ROW].astype(np.int64)]
        fills[:, matching.ROW] //= 2
        order = np.argsort(times, kind="stable")
        return times[order], fills[order]

    def performance(self) -> Performance:
        (ts, equity), fills, multiplier = self.curve(), self._fills(), self.costs.multiplier
        steps, summary = (
            fills[:, matching.STEP].astype(np.int64),
            Summary(self.capital, self._panel.settings.risk_free, self._panel.execution.days_a_year),
        )
        summary.add_days(ts, equity, _day_ends(self._panel, self.steps) + 1)
        summary.add_fills(fills, equity[steps], multiplier)
        performance = summary.performance(exposure=self._exposure / self.steps)
        traded = np.bincount(steps, np.abs(fills[:, matching.QUANTITY] * fills[:, matching.MARK]), len(equity))
        own = {
            "trades": 2 * (performance.round_trips or 0),  # rebalancing a pick that is kept is no new bet
            "max_turnover": float(np.max(traded[equity > 0] / equity[equity > 0]) * multiplier / 2),
            "cut_short": self.cut_short,
        }
        return performance.model_copy(update=own | ({} if equity[-1] else {"liquidated": 1}))


def _day_ends(panel: Panel, steps: int) -> np.ndarray:
    rows = panel.rows[panel.step[panel.rows] < steps]
    last = pl.DataFrame({"day": panel.source.day[rows], "step": panel.step[rows]}).group_by("day").max()
    return np.unique(np.append(last["step"], steps - 1))
