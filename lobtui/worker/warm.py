"""Compiling the kernels on a spare core while the worker is still loading torch, so that a first run hardly waits."""

import subprocess
import sys

from lobtui import files, resources
from lobtui.workspace import Workspace


def in_background(workspace: Workspace) -> None:
    """Once for each workspace and installation. With numba's cache already full, it ends within a second."""
    marker = workspace.cache / f"compiled-{resources.installation()}"
    if not marker.exists():
        files.write_text(marker, "")
        quiet = subprocess.DEVNULL
        subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=quiet, stdout=quiet, stderr=quiet)


def compile_kernels() -> None:
    """In the order that a run needs them."""
    from lobtui.training.kernels import cpu_loops

    cpu_loops.compile_now()

    import numpy as np

    from lobtui.backtest import accounts, costs, foresight, market, matching, rules, summary
    from lobtui.study.backtest import Backtest
    from lobtui.venues import profiles, terms

    one, rows, signs, depth = np.ones(1), np.zeros(1, np.int64), np.zeros(1, np.int8), np.ones((2, 1, 1))
    day = market.MarketDay(market.Market(rows, one, one > 0, depth, depth), rows, rows, one, True)
    net = costs.ladder(Backtest(), terms.resolve(Backtest(), profiles.named("simulated")))["net"]
    accounts.trade(day, signs, net, matching.new_account(1))
    foresight.ceiling(day, net, 1.0, True)
    foresight.horizon_ceiling(day, net, 1.0, True, rows)
    summary.Summary(1).add_days(rows, one, rows)
    rules.thresholded(one, rows, one > 0, 0.0, 0, True)
    rules.follow(signs, one > 0, True)


if __name__ == "__main__":
    compile_kernels()
