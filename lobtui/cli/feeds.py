"""Commands that use the network to get data."""

from collections.abc import Callable
from typing import Annotated, Literal

from typer import Argument, Option

from lobtui.cli.options import Json, WorkspaceDir
from lobtui.errors import InputError, LobtuiError
from lobtui.workspace import Workspace


def fetch(
    symbols: Annotated[
        list[str] | None, Argument(metavar="[SYMBOL]...", help="Default: 13 coins against USDT.")
    ] = None,
    source: Annotated[Literal["binance", "fred"], Option(help="Binance's bars, or FRED's series.")] = "binance",
    interval: Annotated[str, Option(help="The length of Binance's bars.")] = "1h",
    start: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="Default: as early as there is.")] = None,
    end: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="The last day. Default: now.")] = None,
    base_url: Annotated[
        str | None, Option(metavar="URL", help="Another host. Default: $LOBTUI_BINANCE_URL or $LOBTUI_FRED_URL.")
    ] = None,
    timeout: Annotated[float, Option(min=0.01, max=3600, help="Seconds to wait for a silent host.")] = 30,
    as_json: Json = False,
    workspace: WorkspaceDir = None,
) -> None:
    """Download the bars or series that the store does not have yet."""
    from lobtui.charts import listings
    from lobtui.cli import output
    from lobtui.data import catalog
    from lobtui.data.feeds import Fetch
    from lobtui.data.feeds import fetch as fetching
    from lobtui.text import printable

    job = Fetch(symbols or [], source, interval, start, end, base_url, timeout)
    with output.activity() as show:
        report = fetching.fetch(
            catalog.own_store(Workspace.locate(workspace)),
            job,
            lambda what, done, total: show(f"Fetching {done + 1} of {total}, {what}", str(done)),
        )
    if as_json:
        output.show_json([symbol.to_json() for symbol in report.symbols])
    else:
        print(printable(listings.fetched(report)))
    if failed := [symbol for symbol in report.symbols if symbol.error]:
        kind = InputError if all(symbol.bad_input for symbol in failed) else LobtuiError
        names = ", ".join(symbol.symbol for symbol in failed)
        raise kind(failed[0].error if len(failed) == 1 else f"These were not fetched in full: {names}.")


def record(
    symbols: Annotated[list[str], Argument(metavar="SYMBOL...", help="Such as BTCUSDT.")],
    levels: Annotated[int, Option(help="How many of the book's best levels to store, up to 100.")] = 20,
    seconds: Annotated[float | None, Option(help="End after so long. Default: go on until stopped.")] = None,
    base_url: Annotated[str | None, Option(metavar="URL", help="Another host. Default: $LOBTUI_STREAM_URL.")] = None,
    api_url: Annotated[
        str | None, Option(metavar="URL", help="Another host for snapshots. Default: $LOBTUI_BINANCE_URL.")
    ] = None,
    detach: Annotated[bool, Option("--detach", help="Start it and return at once.")] = False,
    as_json: Json = False,
    workspace: WorkspaceDir = None,
) -> None:
    """Record Binance's live depth, best quotes and trades into `book`."""
    from lobtui import api
    from lobtui.cli.research import watch
    from lobtui.data.feeds import Record
    from lobtui.jobs import feeds

    job, lab = Record(symbols, levels, seconds, base_url, api_url), api.open(workspace)
    watch(api.Result(feeds.record(lab.workspace, lab.session, job)), detach, as_json)


COMMANDS: dict[str, Callable[..., None]] = {"fetch": fetch, "record": record}
