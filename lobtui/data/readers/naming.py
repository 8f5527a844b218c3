"""The symbol, date and interval that a file's name gives, unless the user gave them."""

import re
from datetime import date
from pathlib import PurePosixPath

from lobtui.data import intervals
from lobtui.data.input_files import InputFile
from lobtui.data.options import ImportOptions
from lobtui.data.readers import markets
from lobtui.data.readers.layouts import DATA
from lobtui.errors import InputError

_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_. ]?(0[1-9]|1[0-2])[-_. ]?(0[1-9]|[12]\d|3[01])(?!\d)")
_DATE_YEAR_LAST = re.compile(r"(?<!\d)(\d\d?)[-_. ](\d\d?)[-_. ]((?:19|20)\d\d)(?!\d)")
_INTERVAL = re.compile(r"(?<=[-_ ])([1-9]\d?(?:mo|min|[smhdwM]))(?![^-_ .])")
_TICKER = re.compile(r"(?!DATA|BOOK|MSG)[A-Z]{1,5}([._ -][A-Z])?|\d{4,6}")
_PAIRED = ("crypto", "currencies")
_WORDS, _LONE_WORDS = ("|".join(DATA["file_names"][key]) for key in ("words", "lone_words"))
_NOT_SYMBOLS = re.compile(rf"(?<![^-_ ])(({_WORDS})+|{_LONE_WORDS})(?![^-_ ])|[(].*[)]", re.IGNORECASE)


def symbol_of(file: InputFile, options: ImportOptions, pattern: str = "", by_day: bool = True) -> str:
    """Find the symbol by a vendor's `pattern`, or else as the only unusual word of the file's name.

    Where files come `by_day`, the word before the date in the file's name or its folder's goes first.
    """
    if options.symbol:
        return options.symbol
    file.notes.symbol_from_name = True
    stem = PurePosixPath(file.name).stem
    if pattern and (match := re.search(pattern, stem)):
        return match[1].upper()
    for name in (stem, PurePosixPath(file.folder).name) if by_day else ():
        match = _DATE.search(name) or _DATE_YEAR_LAST.search(name)
        if match and (words := _words(name[: match.start()])):
            return words[-1]
    words = [stem] if _TICKER.fullmatch(stem) else _words(_DATE.sub("_", stem))
    if len(words) != 1:
        raise InputError(f"The name of {file} does not give its symbol. Import it with --symbol.")
    return words[0]


def _words(name: str) -> list[str]:
    """The words that may be a symbol. A pair such as EUR_USD or ETH_USDT is one."""
    words = [word.strip("-.").upper() for word in re.split(r"[_ ]", _NOT_SYMBOLS.sub("_", name))]
    words = [word for word in words if not re.fullmatch(r"[\d.-]*", word)]
    is_pair = len(words) == 2 and len(words[1]) < 5 and markets.of_symbol("/".join(words)).instrument in _PAIRED
    return ["".join(words)] if is_pair else words


def interval_of(file: InputFile) -> str | None:
    match = _INTERVAL.search(PurePosixPath(file.name).stem)
    return intervals.normal(match[1]) if match else None


def date_of(file: InputFile, options: ImportOptions) -> date:
    if options.date:
        return date.fromisoformat(options.date)
    for name in (file.name, PurePosixPath(file.folder).name):
        readings = [tuple(map(int, match.groups())) for match in _DATE.finditer(name)]
        if match := _DATE_YEAR_LAST.search(name):
            first, second, year = map(int, match.groups())
            readings += [(year, first, second), (year, second, first)]
        dates = {found for reading in readings if (found := _valid_date(*reading))}
        if len(dates) == 1:
            return dates.pop()
        if dates:
            raise InputError(f"{name} could mean {' or '.join(map(str, sorted(dates)))}. Import it with --date.")
    raise InputError(f"The name of {file} does not give its date. Import it with --date YYYY-MM-DD.")


def _valid_date(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None
