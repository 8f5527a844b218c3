"""What an import did, in a few lines however much it read."""

from lobtui.results.assumptions import Assumption
from lobtui.results.base import JsonModel


class FileGroup(JsonModel):
    """The files of one layout that hold one kind of data."""

    layout: str
    files: int
    symbols: str  # the first few
    holds: str  # such as "book, 5 levels, 2 days, 1,000 rows"
    dates: str
    simulated: bool
    new: bool  # whether the store lacked any of it
    facts: list[Assumption]  # the symbol, venue, zone and stamp, and how each is known
    units: list[str]
    choices: list[str]
    guesses: list[str]
    doubt: str  # why the zone or stamp must be wrong
    left_out: list[str]  # columns
    counts: dict[str, int]  # by the fields of `Quality`
    kind: str
    jumps: str  # the largest
    hidden: int  # days of which another copy is shown
    first_rows: list[dict[str, str]]


class ImportReport(JsonModel):
    ids: list[str] = []  # of the parts that the files hold
    new: int = 0  # of those, how many the store did not have
    groups: list[FileGroup] = []
    passed_over: list[str] = []  # files that are not market data
    replaced: list[str] = []  # the files whose parts gave way, with --replace
