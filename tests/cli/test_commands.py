import json
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from lobtui.cli import main

QUICK = ["--set", "only=logistic,last_move"]


@pytest.fixture
def cli(lab, capsys):
    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), "--workspace", str(lab.workspace.root)])
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        assert "\x1b" not in out + err and "Traceback" not in err
        return out if status == 0 or "--json" in arguments else err

    return call


def test_a_whole_run_in_a_fresh_process_from_an_empty_folder(tmp_path):
    (tmp_path / "lobtui.py").write_text("raise SystemExit('a file in the workspace was run')")
    done = subprocess.run([sys.executable, "-P", "-m", "lobtui", "run", "--json"], capture_output=True, check=True)
    result = json.loads(done.stdout)
    assert {"format", "run", "session", "status", "device", "rows", "labels"} <= result.keys()
    assert list(result["models"]) == ["lstm", "logistic", "last_move", "majority"]
    assert (result["simulated"], result["verdict"]["grade"]) == (True, "not-tradable")


@pytest.mark.parametrize("arguments", [["--help"], ["sql", "select 1"], ["runs"], ["replay", "example", "--headless"]])
def test_light_commands_load_nothing_heavy(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "lobtui", *arguments], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "typer" in loaded and not loaded & {"torch", "sklearn", "numba", "textual"}


def test_an_import_says_what_it_did_in_a_few_lines_and_a_dry_run_stores_nothing(cli, lab):
    rows = [f"2023-03-{day:02} 09:30:0{k},9.99,5,10.01,6,x" for day in range(1, 29) for k in range(3)]
    Path("ACME.csv").write_text("\n".join(["time,bid_price,bid_size,ask_price,ask_size,remark", *rows]))
    previewed = cli("import", "ACME.csv", "--dry-run", "--timezone", "UTC")
    assert "2023-03-01 09:30:01" in previewed and not lab.workspace.root.exists()
    lines = cli("import", "ACME.csv", "--timezone", "UTC").splitlines()
    assert len(lines) < 9 and lines == previewed.splitlines()[: len(lines)]
    assert lines[0] == "ACME 2023-03-01 to 2023-03-28  1 level, 28 days, 84 rows"
    said = dict(re.split(r"\s\s+", line.strip(), maxsplit=1) for line in lines[1:])
    assert said["left out"] == "remark" and "(--venue)" in said["guessed"] and "timezone UTC (user)" in said["known"]
    first, *_ = json.loads(cli("import", "ACME.csv", "--dry-run", "--json"))
    assert (first["new"], first["read"]["left_out"]) == (False, ["remark"])


def test_a_dry_run_shows_no_sealed_rows(cli, lab):
    Path("ACME.csv").write_text("date,close\n2023-01-03,51.25\n2023-01-04,52.75\n")
    lab.holdout("2023-01-04")
    shown = cli("import", "ACME.csv", "--dry-run")
    assert "51.25" in shown and "52.75" not in shown


def test_import_query_and_remove(cli, day):
    assert "SIM 2024-01-02" in cli("import", day) and "already imported" in cli("import", day)
    rows = json.loads(cli("import", day, "--json"))[0]["rows"]
    assert json.loads(cli("sql", "SELECT count(*) AS n FROM book", "--format", "json")) == [{"n": rows}]
    assert cli("sql", "SELECT '[red]' || chr(27) AS a").split()[-1] == r"[red]\x1b"
    Path("q.sql").write_text("\ufeffSELECT 1 AS a;\r\n")
    assert cli("sql", "q.sql", "--format", "csv") == "a\n1\n"
    cli("sql", "FROM trades", "-o", "trades.parquet")
    assert pl.read_parquet("trades.parquet").height == json.loads(cli("data", "--json"))[0]["quality"]["executions"]
    cli("data", "sim", "--remove")
    assert "no such day" in cli("data", "sim", "--remove", status=2)


def test_run_report_compare_and_export(cli, day, lab):
    page = cli("run", "--data", day, *QUICK)
    assert all(part in page for part in ("SIMULATED", "ROC", "recall", "Total return by rung"))
    second = json.loads(cli("reprice", "--set", "backtest.fee_bps=1", "--json"))["run"]
    listed = json.loads(cli("runs", "--json"))
    assert [row["status"] for row in listed] == ["finished"] * 2 and listed[1]["run"] == second
    assert "backtest.fee_bps" in cli("compare", *(row["run"] for row in listed))
    lab.result().run.save_note("<script>alert(1)</script>")
    assert "by regime" in cli("report", second, "--html", "r.html")
    page = Path("r.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "http://" not in page and "https://" not in page
    for what in ("dataset", "features", "predictions", "trades"):
        cli("export", what, second, "-o", f"{what}.csv")
        assert {"symbol", "date", "seq"} < set(pl.read_csv(f"{what}.csv").columns)
    assert cli("predict", second, "--data", day).startswith("model,symbol,date,seq,ts,predicted,score,p_loss")
    assert json.loads(cli("attach", "--json"))["run"] == second


def test_studies_are_listed_printed_and_copied(cli, lab):
    assert "imbalance-lstm" in cli("studies") and "[models.risky]" in cli("studies", "imbalance-lstm")
    cli("studies", "markov", "--copy", "--set", "seed=5")
    assert "seed = 5" in cli("studies", "markov")
    assert "exists already" in cli("studies", "markov", "--copy", status=2)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["rn"], 2, "Choose from: run"),
        (["import", "nowhere"], 2, "nowhere does not exist"),
        (["run", "quikstart"], 2, "no study or file 'quikstart'"),
        (["run", "--set", "data.symbols=NOPE"], 2, "data.symbols: There is no symbol 'NOPE'. Choose from: SIM"),
        (["run", "--set", "train.device=cuda:9"], 2, "train.device is cuda:9"),
        (["run", "--set", "features.window=9000"], 2, "Too few rows"),
        (["run", "--set", "features.groups=imbalanc"], 2, "no feature group 'imbalanc'"),
        (["run", "--set", "train.rate=1e9"], 1, "diverged"),
        (["run", "--set", "features.sql=SELECT symbol, date, seq, avg(mid) OVER () m FROM book"], 3, "Look-ahead"),
        (["sql", "SELEC 1"], 2, "syntax error"),
        (["report"], 2, "no runs"),
        (["replay", "nothing"], 2, "no session"),
    ],
)
def test_bad_input_gets_one_message_and_its_status(cli, day, arguments, status, message):
    cli("import", day)
    assert message in cli(*arguments, status=status)


def test_the_example_session_replays_without_data(cli, lab):
    page = cli("replay", "example", "--headless")
    assert all(part in page for part in ("share_up", "note: It does.", "NOT-TRADABLE", "SIMULATED"))
    assert not lab.workspace.root.exists()


def test_verify_needs_the_same_data(cli, day, lab):
    cli("run", "--data", day, *QUICK)
    assert cli("replay", "last", "--verify").endswith(": the same\n")
    cli("data", "SIM", "--remove")
    assert "not in this workspace" in cli("replay", "last", "--verify", status=2)


def test_a_session_cannot_link_to_other_files(cli, day, lab):
    cli("run", "--data", day, *QUICK)
    Path("secret").write_text("classified")
    for name in ("note.txt", "study.toml", "fills.parquet"):
        (lab.result().run.folder / name).unlink(missing_ok=True)
        (lab.result().run.folder / name).symlink_to(Path("secret").resolve())
    assert "classified" not in cli("runs", "--json") and lab.sql("FROM fills").is_empty()
    for command in ("report", "reprice"):
        assert "is a link" in cli(command, status=2)
