"""5 and 50 million simulated book rows through import, features, one epoch and the backtest. Needs 20 GB of disk."""

from datetime import date

from benchmarks.harness import measured, scratch
from lobtui.data.simulate import Market, write_days


def main() -> None:
    totals = []
    for days in (8, 80):
        with scratch() as folder:
            rows = sum(count for _, count in write_days(folder / "days", Market(), ["SIM"], date(2024, 1, 2), days))
            import_s, import_gb, _ = measured(folder, "import", folder / "days")
            run_s, run_gb, _ = measured(folder, "run", "imbalance", "--set", "train.max_epochs=1")
        totals.append(import_s + run_s)
        print(
            f"{rows:,} rows: import {import_s:.1f} s, {import_gb:.2f} GB; run {run_s:.1f} s, {run_gb:.2f} GB",
            flush=True,
        )
    print(f"ten times the rows take {totals[1] / totals[0]:.1f} times as long (goal: at most 12, and under 4 GB)")
