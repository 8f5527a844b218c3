"""What a run, a sweep, a paper run or a recording ends with. Their JSON is what `--json` prints."""

from typing import Any, Literal

from lobtui.events.types import Tried
from lobtui.results.assumptions import Assumption
from lobtui.results.backtest import NO_SIGNAL, BreakEven, Performance, Tuning
from lobtui.results.base import JsonModel
from lobtui.results.execution import Shortfall
from lobtui.results.live import Findings
from lobtui.results.models import ModelDetails, ModelResult, Split
from lobtui.results.panel import PanelDiagnostics, RankIc
from lobtui.results.quoting import Quoting
from lobtui.results.understanding import Comparison, Decay

Grade = Literal["leak", "inconclusive", "no-skill", "skill", "not-tradable", "unproven", "tradable"]


class Verdict(JsonModel):
    model: str | None
    grade: Grade
    reasons: list[str]
    deciding: int = 0  # how many of the first reasons decide the grade
    cautions: int = 0  # how many of the last reasons are cautions
    assumptions: list[Assumption] = []
    looks: int = 0
    tried: int = 0  # the trials of the sweep that chose this study


class Headline(JsonModel):
    """What the list of runs shows. A run's last event holds it."""

    grade: Grade
    model: str | None = None
    direction_auc: float | None = None
    net: float | None = None
    daily_sharpe: float | None = None
    saving_bps: float | None = None  # of a schedule, which has no return


class JobResult(JsonModel):
    format: int
    run: str
    session: str
    status: str
    error: str | None = None  # why it has nothing more to show

    def summary(self) -> dict[str, Any]:
        """What `run --json` prints: all but the details that only screens draw."""
        return self.model_dump(mode="json", exclude_unset=True, exclude={"details"})


class RecordingResult(JobResult):
    rows: int


class StudyResult(JobResult):
    """The result of a study that got as far as a verdict."""

    study: str
    device: str
    dev: bool
    parent: str | None
    verdict: Verdict

    @property
    def headline(self) -> Headline:
        return Headline(grade=self.verdict.grade)


class LeakResult(StudyResult):
    """A study that the leak check stopped."""


class PaperAccount(JsonModel):
    symbol: str
    position: float
    pnl: float  # after all costs, with the position at the last mid


class PaperTrading(JsonModel):
    live: bool
    rows: int  # that were fed
    predictions: int
    orders: int
    fills: int
    accounts: list[PaperAccount]
    pnl: float | None  # none where the model's run has no backtest
    net: float | None  # the profit over the capital


class PaperResult(StudyResult):
    """What a paper run has done with its `parent`'s model. One that was stopped has it too."""

    data: str
    simulated: bool
    remarks: list[str]
    paper: PaperTrading
    findings: Findings

    @property
    def headline(self) -> Headline:
        return Headline(grade=self.verdict.grade, model=self.verdict.model, net=self.paper.net)


class RunSummary(StudyResult):
    """All that a finished run found, but for what only screens draw."""

    data: str
    simulated: bool
    leak_check: str
    remarks: list[str]
    rows: dict[str, int]
    labels: dict[str, int]
    horizons_ms: dict[str, list[float]]
    models: dict[str, ModelResult]
    backtests: dict[str, dict[str, Performance]]  # by strategy and rung
    break_even: dict[str, BreakEven]
    comparisons: dict[str, Comparison] = {}
    decay: Decay | None = None
    quoting: Quoting | None = None
    execution: dict[str, Shortfall] = {}  # by strategy. A schedule has this in place of backtests
    questions: PanelDiagnostics | None = None
    rank_ic: list[RankIc] | None = None
    picked: bool = False  # whether the user chose the graded model

    @property
    def graded(self) -> str:
        """The model that the verdict is about."""
        assert self.verdict.model is not None
        return self.verdict.model

    def last_choice(self, model: str | None = None) -> str:
        """The model that stands for this one, or for the graded one, in the last fold."""
        name = model or self.graded
        return (self.models[name].chosen or [name])[-1] if name in self.models else name

    @property
    def split(self) -> Split:
        """The rows that were graded."""
        return "validation" if self.dev else "test"

    @property
    def strategies(self) -> list[str]:
        """The backtests that are shown. A constant predictor's says nothing about the model."""
        constant = {name for name, model in self.models.items() if model.constant and name != self.graded}
        return [name for name in self.backtests or self.execution if name not in constant]

    @property
    def rungs(self) -> list[str]:
        return list(next(iter(self.backtests.values()), ()))

    @property
    def final_rung(self) -> str:
        """`net`, or where the fees are unknown, the last rung that can be priced."""
        return self.rungs[-1]

    @property
    def headline(self) -> Headline:
        net = self.backtests.get(self.graded, {}).get("net")
        headline = Headline(
            grade=self.verdict.grade,
            model=self.graded,
            direction_auc=self.models[self.graded].scores(self.split).direction_auc,
            net=net.total_return if net else None,
            daily_sharpe=net.daily_sharpe if net else None,
        )
        return headline.model_copy(update={"saving_bps": self.saving_bps(self.graded)}) if self.execution else headline

    def saving_bps(self, strategy: str) -> float:
        """A schedule's mean saving, which is known even where it has no interval."""
        return self.execution[NO_SIGNAL].shortfall_bps - self.execution[strategy].shortfall_bps


class Details(JsonModel):
    split: Split
    classes: list[str]
    timezone: str
    features: dict[str, list[str]]  # each group's columns
    interval: str = ""  # of the bars; nothing for a book
    units: str = "bp"  # of forecast errors
    block_starts_ns: list[int] = []  # of the bootstrap's blocks of scored rows
    models: dict[str, ModelDetails]


class RunResult(RunSummary):
    details: Details

    @property
    def forecasts_values(self) -> bool:
        """Whether its models forecast the values of a series, rather than classes or returns."""
        return not self.details.classes and not self.horizons_ms

    @property
    def last_tunings(self) -> dict[str, Tuning]:
        """What the last fold chose for each model whose strategy was tuned."""
        tuned = {name: (self.execution.get(name) or own).tuned for name, own in self.details.models.items()}
        return {name: each[-1] for name, each in tuned.items() if each}


class Winner(JsonModel):
    trial: int
    run: str


class SweepTrials(JsonModel):
    search: str
    rank: str
    winner: Winner
    trials: list[Tried]  # best first


class SweepResult(RunSummary):
    """The winner's summary, under the sweep's own id."""

    sweep: SweepTrials


def parse(stored: dict[str, Any]) -> RunResult | SweepResult | LeakResult | PaperResult:
    """The result that a run's results.json holds."""
    if "paper" in stored:
        return PaperResult.model_validate(stored)
    if stored["verdict"]["grade"] == "leak":
        return LeakResult.model_validate(stored)
    return SweepResult.model_validate(stored) if "sweep" in stored else RunResult.model_validate(stored)
