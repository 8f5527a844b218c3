"""Commands that read finished runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from lobtui import api, files
from lobtui.cli.options import Data, DataKind, Json, Output, Plugins, RunName, Where, WorkspaceDir
from lobtui.errors import InputError
from lobtui.jobs import tidying
from lobtui.sessions.lookup import find_run
from lobtui.text import counted


def report(
    run: RunName = "last",
    html: Annotated[
        Path | None, Option("--html", "--output", "-o", metavar="FILE", help="Where the HTML goes.")
    ] = None,
    as_json: Json = False,
    workspace: WorkspaceDir = None,
) -> None:
    """Print a run's full report, and write it as one self-contained HTML file."""
    from lobtui.charts import report as charts
    from lobtui.cli import output

    lab = api.open(workspace)
    result = api.Result(find_run(lab.workspace, run, sweeps=True))
    if as_json:
        output.show_json(result.run.result().to_json())
    else:
        output.show(charts.report(output.style(), result.run))
    if html or not as_json:
        path = html or lab.workspace.exports / f"{result.id}.html"
        files.write_text(path, charts.as_html(result.run))
        output.say(f"Wrote {path}")


def compare(
    names: Annotated[
        list[str] | None, Argument(metavar="RUN[:MODEL]...", help="Default: each run's graded model.")
    ] = None,
    where: Where = "",
    as_json: Json = False,
    workspace: WorkspaceDir = None,
) -> None:
    """Compare runs: ranked by daily Sharpe, each tested against the first, and where their studies differ."""
    from lobtui.charts.comparison import comparison
    from lobtui.cli import output
    from lobtui.sessions.pairing import against_first, is_testable

    lab = api.open(workspace)
    found = [run.id for run in tidying.find(lab.workspace, where) if is_testable(run)] if where else []
    contenders = list(dict.fromkeys(map(lab.run_and_model, [*(names or []), *found])))
    if not contenders:
        raise InputError("No finished run meets that condition." if where else "Name the runs, or give --where.")
    if as_json:
        summaries = [run.result().summary() for run, _ in contenders]
        later = [summary for summary, (run, _) in zip(summaries, contenders, strict=True) if is_testable(run)][1:]
        for summary, paired in zip(later, against_first(contenders), strict=True):
            summary["paired"] = paired.to_json()
        output.show_json(summaries)
    else:
        output.show(comparison(output.style(), contenders))


def explain(
    run: Annotated[str, Argument(metavar="RUN[:MODEL]", help="Default: the run's graded model.")],
    symbol: Annotated[str, Argument(help="The row's symbol.")],
    date: Annotated[str, Argument(help="Its date.")],
    seq: Annotated[int, Argument(help="Its `seq`. The last prediction at or before it is explained.")],
    as_json: Json = False,
    plugins: Plugins = None,
    workspace: WorkspaceDir = None,
) -> None:
    """Show the columns that moved one prediction most, with their values."""
    from lobtui.charts.understanding import explanation
    from lobtui.cli import output
    from lobtui.results.understanding import Explanation

    lab, (name, _, model) = api.open(workspace, plugins or []), run.partition(":")
    found = lab.explain(name, symbol, date, seq, model or None)
    if as_json:
        output.show_json(found)
    else:
        output.show(explanation(output.style(), Explanation.model_validate(found)))


def combine(
    names: Annotated[list[str], Argument(metavar="RUN[:STRATEGY]...", help="Default: each run's graded model.")],
    weights: Annotated[str | None, Option(help="Fixed weights, such as 2,1. Default: equal.")] = None,
    fit: Annotated[
        Literal["inverse-volatility", "min-variance", "max-sharpe"] | None,
        Option(help="Fit the weights every 20 days, on earlier days only."),
    ] = None,
    lookback: Annotated[int, Option(min=20, help="The most days to fit on.")] = 250,
    as_json: Json = False,
    workspace: WorkspaceDir = None,
) -> None:
    """Combine the strategies of finished runs into one portfolio, and show their correlations."""
    from lobtui.charts.combination import combination
    from lobtui.cli import output

    try:
        shares = [float(word) for word in weights.split(",")] if weights else []
    except ValueError:
        raise InputError(f"--weights takes numbers with commas between, not {weights!r}.") from None
    found = api.open(workspace).combine(names, shares, fit, lookback)
    if as_json:
        output.show_json(found.summary())
    else:
        output.show(combination(output.style(), found))


def predict(
    model: Annotated[str, Argument(metavar="RUN", help="A run, or a folder from `lobtui export model`.")],
    data: Data = None,
    only: Annotated[list[str] | None, Option("--model", metavar="NAME", help="Only this model.")] = None,
    form: Annotated[Literal["table", "csv", "json", "parquet"], Option("--format", help="How to print it.")] = "csv",
    path: Output = None,
    plugins: Plugins = None,
    workspace: WorkspaceDir = None,
) -> None:
    """Score new data with a saved scaler and weights."""
    from lobtui.cli import output
    from lobtui.data.export import as_reader

    lab = api.open(workspace, plugins or [])
    frames = lab.predictions_by_model(model, data or [], only or [])
    output.deliver(as_reader(next(frames), frames), form, path)
    output.say_sealed(lab.workspace)


def export(
    what: Annotated[
        Literal["dataset", "features", "predictions", "trades", "round-trips", "orders", "model"],
        Argument(help="What to write."),
    ],
    path: Annotated[
        Path,
        Option(
            "--output", "-o", metavar="PATH", help="A .parquet, .csv or .json file; for a model, .onnx or a folder."
        ),
    ],
    run: Annotated[
        str | None,
        Argument(help="The run, or for ONNX also RUN:MODEL. Default: the last, or for `dataset` the whole store."),
    ] = None,
    form: Annotated[
        Literal["onnx", "safetensors"] | None,
        Option("--format", help="Of `model`. Default: onnx for a name in .onnx, and else a folder of safetensors."),
    ] = None,
    kind: Annotated[
        DataKind | None,
        Option(help="Of `dataset`. Default: the first of these that there is."),
    ] = None,
    plugins: Plugins = None,
    workspace: WorkspaceDir = None,
) -> None:
    """Write data, features, predictions, trades, round trips or orders to a file, or a model to ONNX or a folder."""
    from lobtui import plugins as registry
    from lobtui.cli import output
    from lobtui.data import catalog, extracts
    from lobtui.pipeline import exports

    lab = api.open(workspace, plugins or [])
    if what == "model":
        written_files = lab.export_model(run or "last", path, form)
        listed = ", ".join(map(str, written_files))
        output.say(f"Wrote {counted(len(written_files), 'file')} to {path}." if path.is_dir() else f"Wrote {listed}.")
        output.say_sealed(lab.workspace)
        return
    if form:
        raise InputError("--format is for `export model`. A table's format follows from the end of its name.")
    if what == "dataset":
        pool = catalog.requested(lab.workspace, lab.result(run).run.request().parts) if run else lab.pool()
        written = counted(extracts.write(lab.workspace, pool, path, kind), "row")
    elif what == "features":
        registry.load(lab.plugins)
        written = counted(exports.features(lab.workspace, lab.result(run or "last").run, path), "row")
    else:
        table = "fills" if what == "trades" else what.replace("-", "_")
        written = counted(exports.results(lab.result(run or "last").run, table, path), "row")
    output.say(f"Wrote {written} to {path}.")
    if what in ("dataset", "features"):
        output.say_sealed(lab.workspace)


COMMANDS: dict[str, Callable[..., None]] = {
    "report": report,
    "compare": compare,
    "explain": explain,
    "combine": combine,
    "predict": predict,
    "export": export,
}
