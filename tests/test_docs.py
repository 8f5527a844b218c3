import re
import runpy
import shlex
import shutil
import sys
import types
from pathlib import Path

import pytest

from lobtui.cli import commands, invoke
from lobtui.strategies import STRATEGIES
from lobtui.study import toml

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_commands_and_code_in_the_docs_run(lab, day, monkeypatch):
    lab.import_data(day)
    monkeypatch.chdir(lab.workspace.root)
    shutil.copy(DOCS / "my_plugin.py", ".")
    for line in "".join(blocks("tutorial.md", "sh") + blocks("python.md", "sh")).splitlines():
        assert not invoke(shlex.split(line)[1:]), line
    names = {}
    exec(blocks("python.md", "python")[0], names)
    assert names["scores"].height > names["predictions"].height > 0
    assert list(toml.parse(blocks("studies.md", "toml")[0]).models) == ["lstm", "trees", "logistic"]


def test_the_commands_for_bars_and_panels_run_on_the_sample(lab, monkeypatch):
    monkeypatch.setenv("LOBTUI_WORKSPACE", str(lab.workspace.root))
    for line in "".join(blocks("bars.md", "sh") + blocks("panels.md", "sh")).splitlines():
        assert not invoke(shlex.split(line)[1:]), line
    query = blocks("bars.md", "sql")[0].replace("DGS5", "SIMRATE")
    assert lab.run("crypto-forecast", {"features.sql": query, "only": "ridge"}).summary["leak_check"] == "no leak found"


def test_the_references_are_up_to_date():
    for path, page in runpy.run_path(ROOT / "scripts" / "make_reference.py")["PAGES"].items():
        assert path.read_text() == page(), "run scripts/make_reference.py"
    assert not [name for name in commands().keys() - {"open"} if f"`{name} " not in (DOCS / "commands.md").read_text()]


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_ci_runs_the_readmes_test_command():
    command = next(line for line in (ROOT / "README.md").read_text().splitlines() if "bin/pytest" in line)
    assert command in (ROOT / ".ci" / "run").read_text().splitlines()


def test_the_architectures_example_strategy_runs(lab, day, monkeypatch):
    example = types.ModuleType("example")
    page = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text()
    exec(page.split("```python")[1].split("```")[0], vars(example))
    monkeypatch.setitem(sys.modules, "example", example)
    settings = {"only": "logistic", "backtest.strategy": "long_short"}
    always = lab.run("quickstart", settings, data=day).trades().filter(strategy="logistic")
    monkeypatch.setitem(STRATEGIES, "long_short", "example:Confirmed")
    confirmed = lab.run("quickstart", settings, data=day).trades().filter(strategy="logistic")
    assert (confirmed["position"] == 0).sum() > (always["position"] == 0).sum() > 0
