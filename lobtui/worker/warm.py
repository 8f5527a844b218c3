"""Compiling numba's kernels after an install, shared between the first worker and a process beside it.

Kernels come in sets. Whoever compiles a set holds its lock, and leaves a marker. A kernel that is in no set, or whose
cache is gone, is still compiled when it is first called.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lobtui import files, resources

if TYPE_CHECKING:
    from lobtui.backtest.costs import Costs
    from lobtui.backtest.market import BookDay
    from lobtui.study.schema import Study

STAGE = "compiling, once after an install"
_LOWEST_PRIORITY = 19


def _one_row() -> tuple["BookDay", "Costs"]:
    """Arguments of the types that a backtest has."""
    import numpy as np

    from lobtui.backtest import costs, market
    from lobtui.study.backtest import Backtest
    from lobtui.venues import profiles, terms

    one, rows, signs, depth = np.ones(1), np.zeros(1, np.int64), np.zeros(1, np.int8), np.ones((2, 1, 1))
    flow = market.OrderFlow(market.Events(signs, signs, one, one, rows), market.BookTraits(1.0, 1, False, False))
    day = market.BookDay(market.Market(rows, one, one > 0, depth, depth), rows, rows, one, True, order_flow=flow)
    return day, costs.ladder(Backtest(), terms.resolve(Backtest(), profiles.named("simulated")))["net"]


def _crossing() -> None:
    import numpy as np

    from lobtui.backtest import accounts, matching

    day, net = _one_row()
    accounts.trade(day, np.zeros(1, np.int8), net, matching.new_account(1))


def _training() -> None:
    from lobtui.training.kernels import cpu_loops

    cpu_loops.compile_now()


def _summaries() -> None:
    import numpy as np

    from lobtui.backtest import foresight, rules, summary

    day, net = _one_row()
    rows, one, tradable = day.rows, day.market.mid, day.market.tradable
    foresight.ceiling(day, net, 1.0, True)
    foresight.horizon_ceiling(day, net, 1.0, True, rows)
    summary.Summary(1).add_days(rows, one, rows)
    rules.thresholded(one, rows, tradable, 0.0, 0, True)
    rules.follow(np.zeros(1, np.int8), tradable, True)


def _orders() -> None:
    from lobtui.backtest import accounts, matching
    from lobtui.backtest.orders.interface import Program
    from lobtui.backtest.orders.quoter import AT_TOUCH

    day, net = _one_row()
    accounts.trade(day, Program.of(AT_TOUCH, day.market.mid), net, matching.new_account(1))


Kernels = Callable[[], None]
_USUAL = (_crossing, _summaries, _training)  # the longest first


def _marker(kernels: Kernels) -> Path:
    folder = os.environ.get("NUMBA_CACHE_DIR") or resources.cache_folder()
    return Path(folder) / f"lobtui-{resources.installation()}{kernels.__name__}"


def _lock(kernels: Kernels) -> Path:
    return _marker(kernels).with_suffix(".lock")


def _compile_if_free(kernels: Kernels) -> None:
    with suppress(OSError), files.hold(_lock(kernels), wait=False):
        if not _marker(kernels).exists():
            kernels()
            _marker(kernels).touch()


def _needed_by(study: "Study") -> Sequence[Kernels]:
    trades = study.backtest.enabled
    needed = {
        _orders: trades and study.backtest.rests_orders,
        _training: bool(study.networks),
        _summaries: trades,
        _crossing: trades,
    }
    return [kernels for kernels, is_needed in needed.items() if is_needed]


def for_study(study: "Study", stage: Callable[[str, int, int], None]) -> None:
    """Compile the sets that the study needs, or wait for the process that is at them."""
    with suppress(OSError):  # with nowhere to write, or no locks there, each kernel is compiled when it is called
        missing = [kernels for kernels in _needed_by(study) if not _marker(kernels).exists()]

        def report() -> None:
            stage(STAGE, sum(_marker(kernels).exists() for kernels in missing), len(missing))

        for kernels in missing:
            report()
            _compile_if_free(kernels)
        for kernels in missing:
            report()
            files.hold(_lock(kernels)).close()


def load_compiled() -> None:
    """Read the usual kernels from numba's cache, as far as they are there."""
    for kernels in _USUAL:
        if _marker(kernels).exists():
            kernels()


def in_background() -> None:
    """Start the process beside the worker, once for each installation."""
    with suppress(OSError):
        started = _marker(_compile_all)
        started.parent.mkdir(parents=True, exist_ok=True)
        started.touch(exist_ok=False)
        quiet = subprocess.DEVNULL
        subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=quiet, stdout=quiet, stderr=quiet)


def _compile_all() -> None:
    for kernels in _USUAL:
        _compile_if_free(kernels)
    # The order simulator may never be wanted, so it gives way to all other work. A run must then not wait for it, and
    # so it takes no lock.
    if not (_marker(_orders).exists() or files.is_held(_lock(_orders))):
        os.nice(_LOWEST_PRIORITY)
        _orders()
        _marker(_orders).touch()


if __name__ == "__main__":
    _compile_all()
