"""Working the scored period's parent orders with each model, and measuring its saving over having no signal."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from lobtui.backtest.parents import ParentOrders, Parents
from lobtui.dataset.targets.predictions import Predictions
from lobtui.metrics import bootstrap
from lobtui.pipeline.context import RunContext
from lobtui.pipeline.trading import Trader
from lobtui.results.backtest import NO_SIGNAL, Tuning
from lobtui.results.execution import PLAIN_SCHEDULES, Shortfall
from lobtui.results.models import Estimate


@dataclass(frozen=True, eq=False)
class Executions:
    period: Parents
    graded: str
    worked: dict[str, ParentOrders]  # by the models, and then by the references
    tuned: dict[str, list[Tuning]]
    by_queue: dict[str, tuple[ParentOrders, ParentOrders]]  # the graded model's, and those with no signal

    def shortfalls(self, blocks: np.ndarray) -> dict[str, Shortfall]:
        """`blocks` numbers the period's rows for the bootstrap."""
        found = {name: self._shortfall(name, blocks) for name in self.worked}
        by_queue = {queue: saving(*pair, blocks) for queue, pair in self.by_queue.items()}
        over = {name: saving(self.worked[self.graded], self.worked[name], blocks) for name in PLAIN_SCHEDULES}
        found[self.graded] = found[self.graded].model_copy(update={"saving_by_queue": by_queue, "saving_over": over})
        return found

    def _shortfall(self, name: str, blocks: np.ndarray) -> Shortfall:
        own, parents = self.worked[name], self.worked[name].parents
        return Shortfall(
            shortfall_bps=own.shortfalls_bps.mean(),
            saving_bps=saving(own, self.worked[NO_SIGNAL], blocks),
            parents=len(parents),
            **{key: parents[key].mean() for key in ("spread_bps", "timing_bps", "fees_bps", "rested", "beyond_depth")},
            tuned=self.tuned.get(name, []),
        )


def saving(own: ParentOrders, reference: ParentOrders, blocks: np.ndarray) -> Estimate | None:
    """The mean saving in bp. A parent is paired with the reference's, and is in the block of its start."""
    _, block = np.unique(blocks[own.parents["decision"]], return_inverse=True)
    return bootstrap.mean(np.bincount(block, reference.shortfalls_bps - own.shortfalls_bps), np.bincount(block))


def work_parents(context: RunContext, trader: Trader, scored: Predictions, graded: str) -> Executions:
    period, positions = trader.positions(scored)
    assert isinstance(period, Parents)
    execution = period.execution
    price = partial(period.price, costs=execution.final_costs)
    worked = {name: price(own.targets, in_full=True) for name, own in positions.items()}
    by_queue = {
        queue: (price(positions[graded].targets, costs=own), price(positions[NO_SIGNAL].targets, costs=own))
        for queue, own in execution.by_queue_model.items()
    }
    period.run(
        [*worked.values(), *(each for pair in by_queue.values() for each in pair)],
        partial(context.stage, "backtesting"),
    )
    tuned = {name: [own.tuning for own in trader.tuned(name) if own.tuning] for name in worked}
    return Executions(period, graded, worked, tuned, by_queue)
