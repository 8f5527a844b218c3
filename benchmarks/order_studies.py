"""`market-making` and `execution` on the real days, and `execution` on the A-shares, as rows for docs/results.md."""

from pathlib import Path
from typing import Any

from benchmarks.harness import real_data, real_days, scratch
from lobtui import api
from lobtui.jobs import process
from tests.helpers import spawn_inline


def summary(study: str, data: list[Path], **facts: str) -> dict[str, Any]:
    with scratch() as folder:
        lab = api.open(folder)
        lab.import_data(data, **facts)
        return lab.run(study).summary


def interval(estimate: dict[str, float], form: str) -> str:
    return "{} ({} to {})".format(*(format(estimate[key], form) for key in ("value", "low", "high")))


def market_making(name: str, found: dict[str, Any]) -> None:
    verdict = found["verdict"]
    for strategy in (verdict["model"], "no_signal"):
        net = found["backtests"][strategy]["net"]
        parts = " | ".join(f"{value:+,.0f}" for value in net["pnl_parts"].values())
        print(f"| {name} | {strategy} | {net['trades']:,} | {parts} | {net['total_return']:+.2%} |")
    print(f"  {verdict['grade']}; the model's gain: {interval(found['quoting']['gain'], '+.2%')}")
    print(*verdict["reasons"][:5], sep="\n", flush=True)


def execution(name: str, found: dict[str, Any]) -> None:
    verdict = found["verdict"]
    own, plain = (found["execution"][strategy] for strategy in (verdict["model"], "no_signal"))
    costs = f"{own['shortfall_bps']:.2f} | {plain['shortfall_bps']:.2f} | {interval(own['saving_bps'], '+.2f')}"
    print(f"| {name} | {verdict['grade']} | {verdict['model']} | {own['parents']:,} | {costs} |")
    print(*verdict["reasons"][:5], sep="\n", flush=True)


def main() -> None:
    process.spawn = spawn_inline
    for name, path in real_days().items():
        market_making(name, summary("market-making", [path]))
        execution(name, summary("execution", [path]))
    a_shares = [real_data() / "ashare" / f"CN{k}.parquet" for k in (2, 4, 7)]
    execution("A-shares", summary("execution", a_shares, venue="XSHG"))
