"""What a colleague's study, session or data may not do."""

import ast
import csv
import pickle
import re
from pathlib import Path

import polars as pl
import pytest

from lobtui.charts.report import as_html
from lobtui.cli import invoke
from lobtui.errors import InputError, LobtuiError
from lobtui.pipeline import exports
from tests.helpers import SHORT_PANEL
from tests.tui.test_journeys import workstation

HOSTILE = ["=cmd()", "../../up", 'it\'s "x"', "[red]<script>", "a\x1b[2Jb"]


@pytest.fixture
def hostile(panel, tmp_path):
    prices = pl.read_csv(panel / "SIM_prices.csv").filter(pl.col("symbol") < "SIM06")
    names = dict(zip(prices["symbol"].unique().sort(), HOSTILE, strict=True))
    prices.with_columns(pl.col("symbol").replace(names)).write_csv(tmp_path / "prices.csv")
    return tmp_path / "prices.csv"


@pytest.mark.parametrize("study", ["long-short", "crypto-forecast"])
async def test_symbols_notes_and_columns_stay_text_through_a_run(lab, hostile, study, tmp_path, capsys):
    query = 'SELECT symbol, date, seq, close / open AS "=[b]<script>\x1b[2J" FROM bars'
    settings = SHORT_PANEL | {"backtest.k": 1} if study == "long-short" else {"only": "ridge", "features.window": 9}
    result = lab.run(study, settings | {"features.sql": query, "name": HOSTILE[3]}, data=hostile)
    result.run.save_note(" ".join(HOSTILE))
    invoke(["report", "--workspace", str(lab.workspace.root)])
    printed, page = capsys.readouterr().out, as_html(result.run)
    assert "\x1b" not in printed + page and "<script>" not in page and "[red]<script>" in printed
    assert set(lab.sql("SELECT DISTINCT symbol FROM predictions")["symbol"]) == set(HOSTILE)
    for write in (
        lambda path: exports.features(lab.workspace, result.run, path),
        lambda path: exports.results(result.run, "fills", path),
    ):
        write(tmp_path / "out.csv")
        with (tmp_path / "out.csv").open() as file:
            cells = {cell for row in csv.reader(file) for cell in row}
        assert "'=cmd()" in cells and not [cell for cell in cells if cell.startswith("=")]
    assert {path.name for path in tmp_path.iterdir()} == {"prices.csv", "out.csv", lab.workspace.root.name}
    async with workstation(lab, (160, 48)) as user:
        for keys in ("1", "5", "8", "6 v", "s", "V V", "7 V", "s", "V"):
            await user.does(keys)
            await user.pilot.pause()
            assert "\x1b" not in user.screen and "cannot be shown" not in user.screen
        await user.does("8", "[red]<script>")


@pytest.mark.parametrize("source", ["read_csv('{}')", "'{}'", "read_text('{}')", "members"])
def test_a_studys_sql_on_bars_reads_only_bars_and_series(lab, panel, tmp_path, source):
    (secret := tmp_path / "secret.csv").write_text("a\n1\n")
    query = f"SELECT symbol, date, seq, (SELECT count(*) FROM {source.format(secret)}) AS n FROM bars"
    with pytest.raises(InputError, match=r"may read only|does not exist"):
        lab.run("long-short", SHORT_PANEL | {"features.sql": query}, data=panel)


def test_a_pickle_in_place_of_weights_is_never_loaded(lab, coins, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    result = lab.run("crypto-forecast", {"only": "nlinear"}, data=coins)
    (result.run.models / "fold1" / "nlinear.safetensors").write_bytes(pickle.dumps(Trap()))
    for use in (lab.predict, lambda run: lab.reprice(run, {})):
        with pytest.raises(LobtuiError, match="damaged"):
            use(result)
    assert not (tmp_path / "ran").exists()


def test_only_feeds_and_clusters_import_a_network_library():
    package, users = Path(exports.__file__).parents[1], set()
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = (
                [alias.name for alias in node.names] if isinstance(node, ast.Import) else [getattr(node, "module", "")]
            )
            network = ("httpx", "websockets", "distributed", "dask", "socket", "urllib.request", "http.", "requests")
            if "socket" in names and path.relative_to(package).as_posix() in ("jobs/workers.py", "worker/ready.py"):
                # A ready worker has one end of a local pair, which has no address.
                assert not re.search(r"connect|\.bind|AF_INET|create_server|\.sendto", path.read_text())
                continue
            users |= {str(path.relative_to(package).parent) for name in names if str(name).startswith(network)}
    assert users == {"data/feeds", "sweeps"}
