"""Bundled studies through `lobtui run`, each in an empty workspace: time, memory, scores and verdict."""

from benchmarks.harness import command, measured, real_data, real_days, scratch
from lobtui import api
from lobtui.study import toml


def main() -> None:
    amzn, goog = (["--data", path] for path in real_days().values())
    fi2010 = ["--data", real_data() / "fi2010", "--set", "train.max_steps=1500", "--set", "train.validate_every=250"]
    cases = [(name, []) for name in toml.named()]
    cases += [
        (name, day)
        for name in ("quickstart", "market-making", "execution", "imbalance-lstm", "order-flow", "markov")
        for day in (amzn, goog)
    ]
    a_shares = [word for k in (2, 4, 7) for word in ("--data", real_data() / "ashare" / f"CN{k}.parquet")]
    cases += [("quickstart", a_shares), ("quickstart", [*a_shares, "--set", "backtest.holding=10000"])]
    for name, data in [*cases, ("deeplob", goog), ("deeplob", fi2010), ("universal", amzn + goog)]:
        with scratch() as folder:
            if a_shares[1] in data:
                command(folder, "import", *a_shares[1:6:2], "--venue", "XSHG")
            seconds, peak_gb, found = measured(folder, "run", name, *data)
            details = api.open(folder).result().run.result().to_json()["details"]["models"]
        verdict = found["verdict"]
        print(
            f"{name}, {found['data']}: {seconds:.1f} s, {peak_gb:.2f} GB, {verdict['grade']} ({verdict['model']})",
            flush=True,
        )
        print(*verdict["reasons"][: verdict["deciding"] + 2], sep="\n")
        for model, fitted in found["models"].items():
            scores = {key: fitted["test"].get(key) for key in ("direction_auc", "auc", "f1", "r2")}
            scores |= {rung: priced["total_return"] for rung, priced in found["backtests"].get(model, {}).items()}
            listed = ", ".join(f"{key} {value:.4f}" for key, value in scores.items() if value is not None)
            print(f"  {model}, fitted in {fitted['train_seconds']:.1f} s: {listed}")
            for row in details[model]["by"]["symbol"] if name == "universal" else ():
                print(f"    {row}")
