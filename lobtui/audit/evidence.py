"""What a verdict is decided on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from lobtui.dataset.targets.base import Skill
from lobtui.results.assumptions import Assumption
from lobtui.results.backtest import BreakEven, Performance
from lobtui.results.execution import Shortfall
from lobtui.results.models import Estimate
from lobtui.results.quoting import Quoting


@dataclass(frozen=True)
class Profit:
    """The sum of the bootstrap blocks' returns at one rung. There is no estimate with too few blocks."""

    total: Estimate | None
    excess: Estimate | None  # over holding the strategy's mean exposure
    one_block: bool = False  # whether its best block made all of it
    is_holding: bool = False  # whether holding its mean exposure explains nearly all of its returns

    @property
    def p(self) -> float:
        """One-sided, that it makes no money or no more than the market's drift gives it."""
        return max(estimate.p if estimate else 1.0 for estimate in (self.total, self.excess))


@dataclass(frozen=True)
class Trading:
    ladder: dict[str, Performance]  # by rung
    at_mid: Profit
    after_costs: Profit
    unfiltered: dict[str, float] = field(default_factory=dict)  # returns by rung with no threshold, if it has one
    horizon_ceiling: float | None = None
    break_even: BreakEven | None = None
    terms: str = ""  # a sentence on the venue's taxes and rules
    retuned: Sequence[str] = ()  # the tuned keys, if `reprice` chose other values than the run that it repeats
    strategy: str = ""
    quoting: Quoting | None = None  # of a strategy that sends its own orders
    by_queue: dict[str, float] = field(default_factory=dict)  # where orders rest: the net return by queue model
    cautious: Profit | None = None  # after costs, under that queue model
    lacks_trades: bool = False  # whether its orders rest in data that shows no trades

    @property
    def credits_model(self) -> bool:
        """Whether the profit is the model's doing. A quoter also trades with no signal."""
        return self.quoting is None or self.quoting.model_adds

    @property
    def crosses_a_book(self) -> bool:
        """Only a book's profit is split into parts, and only orders that may rest are kept."""
        return self.final.pnl_parts is not None and self.final.orders is None

    @property
    def final(self) -> Performance:
        """`net`, or where the fees are unknown, `spread`."""
        return self.ladder.get("net") or self.ladder["spread"]

    @property
    def round_trips(self) -> int:
        return self.final.round_trips or 0


@dataclass(frozen=True)
class Saving:
    """What parent orders cost with the graded model, and with no signal."""

    own: Shortfall
    no_signal: Shortfall
    has_trades: bool

    @property
    def bps(self) -> float:
        return self.no_signal.shortfall_bps - self.own.shortfall_bps

    @property
    def p(self) -> float:
        """One-sided, that some schedule with no signal costs no more. Validation rows may have chosen a poor one."""
        return max(
            estimate.p if estimate else 1.0 for estimate in (self.own.saving_bps, *self.own.saving_over.values())
        )


@dataclass(frozen=True)
class Sample:
    """The size of the scored period."""

    rows: int  # that have a label
    rises: int
    falls: int
    days: int
    blocks: int
    shortfall: float = 1.0  # how many times as long it must be, to hold the blocks that an interval needs


@dataclass(frozen=True)
class Evidence:
    model: str
    skill: Skill
    sample: Sample
    looks: int
    dev: bool = False
    simulated: bool = False
    trading: Trading | None = None
    saving: Saving | None = None
    assumptions: list[Assumption] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)  # the model that each fold's validation rows chose
    passed_over: dict[str, Skill] = field(default_factory=dict)  # every candidate, if this one's score is not clear
    matched_by: list[str] = field(default_factory=list)  # baselines that the best network does not beat
    network: str = ""
    only_class: str = ""
    parameters: int = 0
    independent_samples: int = 0
    skill_by_period: list[float] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # models whose predictions came from outside
    tried: int = 0  # trials of the sweep that chose this study
    seen: int = 0  # under `dev`, the configurations that have already been scored on the test rows
    spent: int = 0  # test rows left out
    survivorship: str = ""  # why a panel may lack the stocks that failed

    @property
    def split(self) -> str:
        return "validation" if self.dev else "test"

    @property
    def doubts(self) -> list[str]:
        return list(dict.fromkeys(assumption.doubt for assumption in self.assumptions if assumption.doubt))
