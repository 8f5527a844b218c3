"""The Study form's rows: a study's keys in sections that fold, without those that do not apply."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from rich.text import Text

from lobtui.charts.style import ChartStyle, plain
from lobtui.data.store import Pool
from lobtui.dataset import selection
from lobtui.errors import InputError
from lobtui.study import applicability, fields, toml
from lobtui.study.applicability import DataKind
from lobtui.study.fields import Key
from lobtui.study.schema import Study
from lobtui.text import counted

_COSTS = "latency_ms fee_* maker_fee_* slippage_bps impact"
# Each section's keys, as patterns. A key goes to the first that has it. The keys of each model follow Features.
_SECTIONS = {
    "Data": "data.symbols data.start data.end data.interval",
    "Horizon": "label.horizon label.horizon_ms label.kind",
    "Models": "only",
    "Costs": " ".join(f"backtest.{key}" for key in _COSTS.split()),
    "Features": "features.*",
    "Training": "train.* seeds seed",
    "Trading": "backtest.*",
    "Samples": "data.* samples.*",
    "Label": "label.*",
    "Split": "split.*",
    "About": "name description",
}
UNFOLDED = ("Data", "Horizon", "Models", "Costs")  # at first
_UNSET = {"data.symbols": "all", "data.start": "the first day", "data.end": "the last day"}


@dataclass(frozen=True)
class Row:
    """A key, or with no key, a section's heading."""

    section: str
    key: str = ""


class StudyForm:
    def __init__(self, study: Study, pool: Pool | None) -> None:
        self.study = study
        self.keys = {key.name: key for key in fields.keys_of(study)}
        data = _data_kind(study, pool)
        useless = applicability.unused_keys(study, data)
        self.unused = _switched_off(study, data, self.keys) | useless  # with what each is for
        # These stay in view, since the launch would name them and ask for them to be unset.
        self._refused = applicability.set_keys([study], toml.bundled(study.name)).intersection(useless)
        self._sections = _sections(study, list(self.keys))

    def rows(self, unfolded: Container[str]) -> Iterator[Row]:
        for section in self._sections:
            if names := self._applying(section):
                yield Row(section)
                yield from (Row(section, name) for name in names if section in unfolded)

    def all_keys(self) -> list[Row]:
        """List every key for a search, with those that apply first."""
        rows = [Row(section, name) for section, names in self._sections.items() for name in names]
        return sorted(rows, key=lambda row: not self._applies(row.key))

    def _applies(self, name: str) -> bool:
        return name not in self.unused or name in self._refused or name in self.study.sweep

    def _applying(self, section: str) -> list[str]:
        return [name for name in self._sections[section] if self._applies(name)]

    def cells(self, style: ChartStyle, row: Row, unfolded: Container[str]) -> list[Text]:
        if row.key:
            key, applies = self.keys[row.key], self._applies(row.key)
            return [plain(f"  {key.name}", "" if applies else style.muted), self._value(style, key)]
        is_open = row.section in unfolded
        heading = plain(f"{'-' if is_open else '+'} {row.section}", f"bold {style.series[0]}")
        return [heading, Text() if is_open else self._summary(style, row.section)]

    def _value(self, style: ChartStyle, key: Key) -> Text:
        if key.name in self.study.sweep:
            return plain(f"sweep {_one_line(self.study.sweep[key.name])}", f"bold {style.series[2]}")
        if key.name in self.unused:
            colour = style.bad if key.name in self._refused else style.muted
            return plain(f"{_one_line(key.value) or '-'} (does not apply)", colour)
        if key.name == "only":
            return plain(", ".join(self.study.kept_models), style.series[1])
        unset = "the venue's" if key.help.endswith("the venue's.") else _UNSET.get(key.name, "-")
        return plain(_one_line(key.value) or unset, style.series[1] if key.value != key.default else style.muted)

    def _summary(self, style: ChartStyle, section: str) -> Text:
        """Say what is swept, wrong or set in a folded section."""
        keys = [self.keys[name] for name in self._applying(section)]
        marked = [key for key in keys if key.name in self.study.sweep or key.name in self._refused]
        notes = [Text.assemble(plain(f"{_leaf(key)} "), self._value(style, key)) for key in marked]
        changed = (key for key in keys if key.value != key.default and key not in marked)
        notes += [plain(f"{_leaf(key)} {_one_line(key.value)}", style.muted) for key in changed]
        return Text(", ", style.muted).join(notes) or Text(counted(len(keys), "key"), style.muted)

    def explanation(self, row: Row) -> str:
        if not row.key:
            hidden = len(self._sections[row.section]) - len(self._applying(row.section))
            more = f" Hidden here: {counted(hidden, 'key')} that could change nothing." if hidden else ""
            return f"Enter folds or unfolds this section, and / searches every key.{more}"
        key = self.keys[row.key]
        if key.name in self.unused:
            return (
                f"This is only for {self.unused[key.name]}.{' x unsets it.' * (key.name in self._refused)} {key.help}"
            )
        return key.help + (f" ({', '.join(map(toml.as_setting, key.choices))})" if key.choices else "")


def _leaf(key: Key) -> str:
    return key.name.rpartition(".")[2]


def _one_line(value: object) -> str:
    return " ".join(toml.as_setting(value).split())[:200]


def _sections(study: Study, names: list[str]) -> dict[str, list[str]]:
    patterns = list(_SECTIONS.items())
    after = list(_SECTIONS).index("Features") + 1
    patterns[after:after] = [(f"Model {name}", f"models.{name}.*") for name in study.models]
    left, sections = dict.fromkeys(names), {}
    for section, listed in [*patterns, ("Other", "*")]:
        found = (name for pattern in listed.split() for name in left if fnmatchcase(name, pattern))
        sections[section] = list(dict.fromkeys(found))
        left = {name: None for name in left if name not in sections[section]}
    return sections


def _switched_off(study: Study, data: DataKind, names: Iterable[str]) -> dict[str, str]:
    """The keys that `only` or `backtest.enabled` turn off. A launch lets them stand."""
    off = applicability.unused_keys(study.model_copy(update={"models": study.kept_models}), data)
    for name in names:
        section, _, rest = name.partition(".")
        if section == "models" and rest.partition(".")[0] not in study.kept_models:
            off[name] = "models that are ticked under Models"
        elif section == "backtest" and rest != "enabled" and not study.backtest.enabled:
            off[name] = "studies with backtest.enabled"
    return off


def _data_kind(study: Study, pool: Pool | None) -> DataKind:
    """The kind of the study's data, or where the store lacks it, the kind that the study asks for."""
    with suppress(InputError):
        if pool:
            return selection.data_kind(selection.sampled(pool, study.data), study.data)
    source = "bars" if study.data.kind == "any" else study.data.kind
    return DataKind(source, "shares", quoted=source == "book", intraday=True)
