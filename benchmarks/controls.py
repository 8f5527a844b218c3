"""The grades of simulated markets whose truth is known: `quickstart` on 40 days of 10 minutes, so 20 are tested."""

from collections import Counter
from datetime import date

from benchmarks.harness import scratch
from lobtui import api
from lobtui.data.simulate import Market, write_days
from lobtui.jobs import process
from tests.helpers import spawn_inline


def grade(market: Market) -> str:
    with scratch() as folder:
        write_days(folder / "days", market, ["SIM"], date(2024, 1, 2), 40)
        return api.open(folder / "workspace").run(data=folder / "days").verdict["grade"]


def main() -> None:
    process.spawn = spawn_inline  # a worker would take longer to start than a market to run

    def market(edge: str, number: int, drift: float = 0) -> Market:
        return Market(edge, 10, 3, volatility_clusters=number % 2 == 1, drift=drift, seed=1000 + number)

    without = Counter(grade(market("none", k, (0, 0, 0, 0.05, -0.05)[k % 5])) for k in range(40))
    print(f"40 with no edge in direction (goal: at most 2 with skill, none tradable): {dict(without)}", flush=True)
    planted = Counter(grade(market("planted", k)) for k in range(40, 60))
    print(f"20 with a planted edge (goal: at least 18 tradable): {dict(planted)}")
