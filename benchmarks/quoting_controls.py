"""Whether the model adds to a quoter, in simulated markets whose truth is known. `--markets N` runs N and N/2."""

import argparse
import time
from datetime import date

from benchmarks.harness import scratch
from lobtui import api
from lobtui.data.simulate import Market, write_days
from lobtui.jobs import process
from tests.helpers import spawn_inline

MINUTES = 60


def model_adds(edge: str, number: int) -> bool:
    """The `market-making` study with its logistic model, on one short day."""
    market = Market(edge, MINUTES, levels=2, volatility_clusters=number % 2 == 1, seed=2000 + number)
    with scratch() as folder:
        write_days(folder / "day", market, ["SIM"], date(2024, 1, 2), 1)
        result = api.open(folder / "workspace").run("market-making", {"only": "logistic"}, data=folder / "day")
        return result.summary["quoting"]["model_adds"]


def main(markets: int = 40) -> None:
    process.spawn = spawn_inline  # a worker would take longer to start than a market to run
    without = sum(model_adds("none", k) for k in range(markets))
    print(f"No edge: the model adds in {without} of {markets} (goal: at most 2 of 40)", flush=True)
    planted = sum(model_adds("planted", markets + k) for k in range(markets // 2))
    print(f"A planted edge: it adds in {planted} of {markets // 2} (goal: at least 18 of 20)")
    print(f"{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=40)
    main(parser.parse_args().markets)
