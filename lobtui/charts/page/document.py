"""A report as one HTML file, which runs no script and asks for nothing else."""

from collections.abc import Sequence
from importlib.resources import files

from rich.console import RenderableType

from lobtui import __version__
from lobtui.charts.layout import Report
from lobtui.charts.page.markup import escaped, markup

_WIDTH = 860  # in pixels, as page.css has it
_SIMULATED = '<p class="simulated">SIMULATED data. This says nothing about a real market.</p>'
_FOLDED = "<details><summary><h2>{title}</h2></summary>{body}</details>"
_PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}: {data}</title>
<style>{css}</style></head>
<body><header><h1>{title}</h1>{question}{simulated}<dl class="facts">{facts}</dl></header>
<main>{lead}</main>
{sections}
<footer>Made by lobtui {version}.</footer></body></html>
"""


def document(report: Report, study: str) -> str:
    """`study` is the text of the study's file, if the run has one."""
    sections = [(section.title, _written(section.items)) for section in report.sections]
    sections.append(("The study", study and f"<pre>{escaped(study)}</pre>"))
    return _PAGE.format(
        title=escaped(report.title),
        data=escaped(report.facts["Data"]),
        css=files(__package__).joinpath("page.css").read_text("utf-8"),
        question=f'<p class="question">{escaped(report.question)}</p>' if report.question else "",
        simulated=_SIMULATED if report.simulated else "",
        facts="".join(f"<dt>{name}</dt><dd>{escaped(value)}</dd>" for name, value in report.facts.items() if value),
        lead=_written(report.lead),
        sections="\n".join(_FOLDED.format(title=escaped(title), body=body) for title, body in sections if body),
        version=__version__,
    )


def _written(items: Sequence[RenderableType | None]) -> str:
    return "\n".join(markup(item, _WIDTH) for item in items if item is not None)
