"""The report as a page, and the key figures and costs that it shares with the screens."""

import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from lobtui import resources
from lobtui.charts import axes, backtest, figures, waterfall
from lobtui.charts.page.markup import markup
from lobtui.charts.plot import Plot, Series
from lobtui.charts.report import as_html
from lobtui.charts.style import PRINTED
from lobtui.events.types import Ended, Queued
from lobtui.sessions.folders import Run, Session

HOSTILE = "$x^{$ 贵州茅台 <script>&amp;"


class Page(HTMLParser):
    """The tags of a page, its text, and its tables' rows."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text, self.rows, self._in_cell = [], [], "", [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes
        if tag == "tr":
            self.rows.append([])
        if tag == "td":
            self._in_cell = True
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self._in_cell &= tag != "td"

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data


@pytest.fixture(scope="module")
def run():
    return Session(resources.bundled("sessions") / "example").runs()[0]


@pytest.fixture(scope="module")
def result(run):
    return run.finished_result()


def test_the_first_page_answers_and_the_rest_is_folded(run, result, tmp_path):
    copy = Run(shutil.copytree(run.folder, tmp_path / run.id))
    copy.save_note(HOSTILE)
    html, ladder = as_html(copy), result.backtests[result.graded]
    first, whole = Page(html.partition("<details")[0]), Page(html)
    for said in ("Does the book predict", result.data, "SIMULATED data", HOSTILE, "NOT-TRADABLE", "is graded because"):
        assert said in first.text
    assert first.tags.count("svg") == 2 and f"net{ladder['net'].total_return:+.2%}" in first.text
    assert [result.graded, *(f"{own.total_return:+.2%}" for own in ladder.values())] in [row[:5] for row in whole.rows]
    assert "oracle* knows every true label" in whole.text
    assert not re.search(r"\de[-+]\d", whole.text.partition("The study")[0])
    assert not {"script", "link", "img", "iframe"} & set(whole.tags)
    assert all(value.startswith("#") for name, value in whole.attributes if name.endswith(("href", "src")))


def test_a_run_that_failed_has_a_page(tmp_path):
    run = Session(tmp_path).new_run()
    run.log(Queued(HOSTILE, "AMZN"))
    run.log(Ended("failed", f"No column {HOSTILE}."))
    page = Page(as_html(run))
    assert f"No column {HOSTILE}." in page.text and "SIMULATED" not in page.text and "details" not in page.tags


@pytest.mark.filterwarnings("error")
def test_text_in_a_chart_stays_text_whatever_the_users_matplotlib_does():
    plot = Plot(PRINTED, HOSTILE, [Series(HOSTILE, [0, 1], [0, 1])], axes.named([HOSTILE, "b\x00"]))
    with matplotlib.rc_context({"text.usetex": True}):
        html = markup(plot, 860)
        assert matplotlib.rcParams["text.usetex"]
    assert list(ElementTree.fromstring(html).itertext()).count(HOSTILE) == 3


def test_a_million_points_make_a_small_chart_that_keeps_its_spike():
    y = np.random.default_rng(0).random(1_000_000)
    y[123_457] = 50
    html = markup(Plot(PRINTED, "t", [Series("", np.arange(len(y)), y)]), 860)
    assert len(html) < 20_000 and ">50<" in html


def test_the_waterfall_leads_from_the_mid_to_net(result):
    ladder = result.backtests[result.graded]
    first, *costs, last = waterfall.costs(PRINTED, result, result.graded).steps
    assert [step.name for step in costs] == ["latency", "spread", "depth, fees"]
    assert (first.end, last.end) == (ladder["mid"].total_return, ladder["net"].total_return)
    assert first.end + sum(step.end - step.start for step in costs) == pytest.approx(last.end)


def test_a_loss_does_not_improve_because_orders_go_unfilled(result):
    details = result.details.models[result.graded]
    curves = details.sensitivity.model_copy(
        update={"capital": [(1e4, -0.01), (1e7, -0.0002)], "traded_by_capital": [(1e4, 1e6), (1e7, 5e6)]}
    )
    models = {result.graded: details.model_copy(update={"sensitivity": curves})}
    changed = result.model_copy(update={"details": result.details.model_copy(update={"models": models})})
    *_, plot, table = backtest.sensitivity(PRINTED, changed, result.graded)
    assert plot.series[0].y == pytest.approx([-2, -8])
    assert [row[1] for row in Page(markup(table, 860)).rows[1:]] == ["100×", "0.5×"]


def test_the_reason_for_grading_a_model_is_its_validation_score(result):
    scores = {name: model.validation.direction_auc for name, model in result.models.items()}
    best, second, *_ = sorted(scores, key=scores.get, reverse=True)
    said = f"{best} is graded because it had the best dir. AUC on validation rows: {scores[best]:.4f} to {second}'s"
    assert figures.why_graded(result).startswith(said)
    other = result.model_copy(update={"verdict": result.verdict.model_copy(update={"model": second})})
    assert "best" not in figures.why_graded(other)


def test_neither_side_hides_the_other_however_fast_they_alternate(result):
    changes = np.repeat(np.arange(7000.0), 2) + np.tile([0, 0.75], 7000)
    price = (np.array([0, 7000.0]), np.ones(2))
    _, held = backtest.positions(
        PRINTED, result, backtest.PositionHistory("X", price, (changes, np.tile([1, -1], 7000)))
    )
    long, short = held.series
    assert (long.name, short.name) == ("long 75%", "short 25%")
    assert long.y == pytest.approx(0.75) and short.y == pytest.approx(-0.25)
