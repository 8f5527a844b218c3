"""Writing results and progress: in colour and in place on a terminal, as plain lines anywhere else."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console, RenderableType
from rich.live import Live

from lobtui.charts.style import ChartStyle, plain
from lobtui.errors import InputError
from lobtui.events.fold import RunState
from lobtui.text import counted, printable
from lobtui.workspace import Workspace

if TYPE_CHECKING:
    import pyarrow as pa

    from lobtui.results.imports import ImportReport

TABLE_ROWS = 1000
_PIPED_WIDTH = 110


def _console(stderr: bool = False, piped_width: int = _PIPED_WIDTH) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, highlight=False, width=None if stream.isatty() else piped_width)


def style() -> ChartStyle:
    console = _console()
    colour = console.is_terminal and not console.no_color
    return ChartStyle(colour=colour) if console.encoding.startswith("utf") else ChartStyle("ascii", colour)


def show(renderable: RenderableType, piped_width: int = _PIPED_WIDTH, stderr: bool = False) -> None:
    console = _console(stderr, piped_width)
    with console.capture() as captured:
        console.print(renderable)
    text = "".join(line.rstrip(" ") + "\n" for line in captured.get().splitlines())
    console.file.write(text.encode(console.encoding, "replace").decode(console.encoding))


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def say_imported(report: "ImportReport") -> None:
    from lobtui.charts import imports

    show(imports.report(style(), report), 200, stderr=True)
    if report.passed_over:
        say(imports.passed_over(report))


def say_sealed(workspace: Workspace) -> None:
    from lobtui.data import holdout

    if day := holdout.read(workspace).date:
        say(holdout.notice(day))


def say_written(rows: int, path: Path) -> None:
    say(f"Wrote {counted(rows, 'row')} to {path}.")


def deliver(reader: "pa.RecordBatchReader", form: str, path: Path | None) -> None:
    from lobtui.charts import listings
    from lobtui.data import export

    if path:
        say_written(export.to_file(reader, path), path)
        return
    if form == "parquet" and sys.stdout.isatty():
        raise InputError("Parquet is not text. Redirect it, or give --output FILE.")
    if form != "table":
        export.write(reader, sys.stdout.buffer, form)
        return
    rows: list[list[object]] = []
    for batch in reader:
        rows += export.plain_rows(batch.slice(0, TABLE_ROWS + 1 - len(rows)))
        if len(rows) > TABLE_ROWS:
            break
    table, hidden = listings.result(
        style(), reader.schema.names, rows[:TABLE_ROWS], _console(piped_width=100_000).width
    )
    show(table, 100_000)
    left_out = []
    if len(rows) > TABLE_ROWS:
        left_out.append(f"rows after the first {TABLE_ROWS:,}")
    if hidden:
        left_out.append(counted(hidden, "column"))
    if left_out:
        say(f"Not shown: {' and '.join(left_out)}. --format csv gives everything.")


@contextmanager
def activity() -> Iterator[Callable[[str, str], None]]:
    """Show one line that changes. Away from a terminal, write a line for each new step that is not empty."""
    console, said = _console(stderr=True), {""}

    def in_lines(text: str, step: str) -> None:
        if step not in said:
            said.add(step)
            say(text)

    if not console.is_terminal:
        yield in_lines
        return
    with Live(console=console, transient=True, redirect_stdout=False) as live:
        yield lambda text, step: live.update(plain(text))


@contextmanager
def import_progress() -> Iterator[Callable[[str, int], None]]:
    with activity() as show:
        yield lambda what, rows: show(f"Importing {what}: {rows:,} rows", "")


def _milestones(state: RunState) -> Iterator[str]:
    """Give a line for each thing that a run has done so far, and for its present stage."""
    if state.device:
        yield f"device: {state.device}"
    yield from state.remarks
    for name, fit in state.fits.items():
        if fit.done:
            yield f"{name}: {fit.step:,} steps on the {fit.about.path} path"
    for tried in state.trials.values():
        if tried.status != "running":
            score = "" if tried.score is None else f", {tried.score:.4g}"
            yield f"trial {tried.number}: {tried.status}{score}"
    if state.status == "running":
        yield state.stage.name


def _progress(state: RunState, width: int) -> RenderableType:
    if state.about.is_paper:
        from lobtui.charts import live

        return live.progress(ChartStyle(), state, width)
    from lobtui.charts import training

    return training.progress_bars(ChartStyle(), state)


@contextmanager
def run_progress() -> Iterator[Callable[[RunState], None]]:
    console, said = _console(stderr=True), set()

    def in_lines(state: RunState) -> None:
        for line in _milestones(state):
            if line not in said:
                said.add(line)
                say(line)

    if not console.is_terminal:
        yield in_lines
        return
    with Live(console=console, transient=True, redirect_stdout=False) as live:
        yield lambda state: live.update(_progress(state, console.width))
