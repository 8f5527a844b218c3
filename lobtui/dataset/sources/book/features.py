"""How one day's samples and features are computed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from lobtui.data.columns import SNAPSHOT_VALUES, level_columns
from lobtui.data.store import Part, Pool
from lobtui.dataset import contents, features
from lobtui.dataset.features.depth import IMBALANCE_LEVELS, imbalance
from lobtui.dataset.mirror import Image
from lobtui.dataset.sources.book import clocks
from lobtui.errors import InputError
from lobtui.study.groups import BOOK_GROUPS, NEEDS
from lobtui.study.schema import Study

# What every sample has besides its features. `first` marks the start of a segment.
INDEX = np.dtype(
    {
        "names": ["seq", "ts", "first", "mid", "before", "spread", "imbalance"],
        "formats": ["i8", "i8", "?", "f8", "f8", "f4", "f4"],
    }
)
_EVENTS = ["symbol", "date", "seq", "ts", "local_time", "type", "size", "price", "side", "halted", "mid", "spread"]
_ONE = np.zeros(1, np.int64)
PREFIX = "feature:"
AS_BARS = 'Study it as bars, with data.kind = "bars" and a data.interval, or import a book with sizes.'


class Ticks(NamedTuple):
    """An unbroken segment of a book, its sampled rows and their times. The first only starts the differences."""

    segment: pl.DataFrame
    rows: np.ndarray
    times: np.ndarray


@dataclass(frozen=True)
class BookFeatures:
    """How a study turns one day's book into samples."""

    study: Study
    levels: int
    tied_rows: bool
    normalised: ClassVar[bool] = False  # whether prices and sizes are z-scores

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """Each group's columns."""
        context = self._context(_ONE, _ONE)
        return {name: list(features.group(name)(context)) for name in features.chosen(self.study, bars=False)}

    @property
    def names(self) -> list[str]:
        return [name for columns in self.groups.values() for name in columns]

    @property
    def has_plugins(self) -> bool:
        return any(name not in BOOK_GROUPS for name in self.groups)

    def only(self, groups: list[str]) -> Self:
        study = self.study
        return replace(
            self, study=study.model_copy(update={"features": study.features.model_copy(update={"groups": groups})})
        )

    def columns(self) -> list[str]:
        """The book's columns that it reads."""
        used = {name for column in self.expressions(self._context(_ONE, _ONE)) for name in column.meta.root_names()}
        levels = [name for name in level_columns(self.levels) if name in used or self.has_plugins]
        return _EVENTS + levels + [name for name in SNAPSHOT_VALUES if name in used]

    def _context(self, rows: np.ndarray, times: np.ndarray) -> features.Context:
        return features.Context(pl.Series(rows), pl.Series(times), self.levels, self.normalised)

    def expressions(self, context: features.Context) -> list[pl.Expr]:
        """A sample's seq, mid, mid before, spread and imbalance, and then its features."""
        return _of_index(context) + [column for group in self.groups for column in _of_group(context, group)]

    def segments(self, book: pl.DataFrame, part: Part, traded: float = 0.0) -> list[Ticks]:
        """Those that have samples.

        The book may start with the end of the day before. `traded` is then the size that its stretch had traded.
        """
        return [Ticks(*found) for found in self._ticks(book, part, traded) if len(found[1]) > 1]

    def index(self, segments: list[Ticks]) -> np.ndarray:
        """Each sample's `INDEX`."""
        pieces = [np.empty(0, INDEX)]
        for segment, rows, times in segments:
            piece = np.empty(len(rows), INDEX)
            piece["ts"], piece["first"] = times, np.arange(len(rows)) == 1
            for column in _evaluated(segment, _of_index(self._context(rows, times))):
                piece[column.name] = column.to_numpy()
            pieces.append(piece[1:])
        return np.concatenate(pieces)

    def values(self, segments: list[Ticks], group: str) -> np.ndarray:
        """Samples × one group's columns, as float32. A missing value is NaN."""
        out = np.empty((sum(len(own.rows) - 1 for own in segments), len(self.groups[group])), np.float32)
        start = 0
        for segment, rows, times in segments:
            context = self._context(rows, times)
            frame = _evaluated(segment, [context.at(pl.col("seq")), *_of_group(context, group)])  # seq sets the length
            out[start : start + len(rows) - 1] = frame.drop("seq").slice(1).to_numpy()
            start += len(rows) - 1
        return out

    def compute(self, book: pl.DataFrame, part: Part) -> pl.DataFrame:
        """The seq and all the features of each sample, in one table."""
        schema = {"seq": pl.Int64} | dict.fromkeys((PREFIX + name for name in self.names), pl.Float32)
        frames = [self.at_ticks(*own).select(list(schema)).slice(1) for own in self.segments(book, part)]
        return pl.concat([pl.DataFrame(schema=schema), *frames])

    def at_ticks(self, segment: pl.DataFrame, rows: np.ndarray, times: np.ndarray) -> pl.DataFrame:
        """The values of `expressions`, at these rows of an unbroken segment."""
        return _evaluated(segment, self.expressions(self._context(rows, times)))

    def _ticks(
        self, book: pl.DataFrame, part: Part, traded: float
    ) -> Iterator[tuple[pl.DataFrame, np.ndarray, np.ndarray]]:
        """Each unbroken segment of the day, with its sampled rows and their times."""
        first_ns = part.first_ts_ns if self.study.samples.trim_minutes else -(2**62)
        for segment in clocks.segments(book, part.closures):
            yield segment, *clocks.ticks(segment, self.study, (first_ns, part.last_ts_ns), self.tied_rows, traded)
            traded = 0.0

    def key(self, group: str | None = None) -> str:
        """What the cache knows a bundled group by, or else the index. It does not depend on the other groups."""
        study, columns = self.study, self.groups[group] if group else []
        settings = [study.samples.model_dump(), str(study.data.hours), columns, self.levels, self.tied_rows]
        return features.cache_key([settings, group])

    def images(self, groups: dict[str, list[str]]) -> dict[str, Image]:
        """Each column of these groups in the mirror. There is none unless it is known what becomes of them all."""
        if not self.study.features.mirror or self.normalised or self._why_no_mirror(groups):
            return {}
        found: dict[str, Image] = {}
        for name, columns in groups.items():
            traits = self._traits(name)
            found |= features.images(columns, traits.signed if traits else self.study.features.signed)
        return found

    def _traits(self, group: str) -> features.Traits | None:
        return features.traits_of(group) if group in self.groups else None

    def _why_no_mirror(self, groups: dict[str, list[str]]) -> str:
        if not self.study.label.is_antisymmetric:
            return "this label may not turn over when bids and asks are swapped."
        patterns = [*self.study.features.signed, *self.study.features.unsigned]
        own = [column for name, columns in groups.items() if not self._traits(name) for column in columns]
        if undeclared := [column for column in own if not features.matches(column, patterns)]:
            return (
                f"it is not known what swapping bids and asks does to {', '.join(undeclared[:3])}"
                f"{' and others' if undeclared[3:] else ''}. Name each in features.signed or features.unsigned."
            )
        return ""

    def remarks(self, groups: dict[str, list[str]]) -> list[str]:
        obstacle = self._why_no_mirror(groups)
        remarks = {
            f"The mirror is off, since {obstacle}": self.study.features.mirror and bool(obstacle),
            f"Imbalance uses the {self.levels} of its {IMBALANCE_LEVELS} levels that are there.": (
                "imbalance" in self.groups and self.levels < IMBALANCE_LEVELS
            ),
            "Only LOBSTER shows the book after each fill, so here the last row of each timestamp is sampled.": (
                self.study.samples.tied_rows and not self.tied_rows
            ),
        }
        return [remark for remark, applies in remarks.items() if applies]

    @classmethod
    def of(cls, study: Study, pool: Pool, levels: int | None = None) -> Self:
        """Checks that the data holds what the study needs. `levels` is the depth that a saved model was trained on."""
        shallowest = min(pool.parts, key=lambda part: part.levels)
        if shallowest.levels < (levels or 1):
            raise InputError(
                f"{shallowest.symbol} {shallowest.date} has {shallowest.levels} book levels, and the study needs "
                f"{levels or 1}." + ("" if shallowest.levels else f" It holds only trades. {AS_BARS}")
            )
        # Other vendors show a trade on the book before its fill, which only the timestamp's last row has applied.
        tied_rows = study.samples.tied_rows and all(part.source == "lobster" for part in pool.parts)
        made = cls(study, levels or min(study.features.levels, shallowest.levels), tied_rows)
        made._require_inputs(pool)
        features.require_distinct(made.names)
        return made

    def _require_inputs(self, pool: Pool) -> None:
        clock, lacking = self.study.samples.clock, contents.lacking(pool)
        for group in self.groups:
            for need in (need for need in NEEDS.get(group, ()) if need in lacking):
                raise InputError(
                    f"{lacking[need].symbol} {lacking[need].date} holds no {contents.NOUNS[need]}, which the feature "
                    f"group `{group}` needs." + (f" {AS_BARS}" if need == "sizes" else "")
                )
        if clock in ("executions", "volume") and not any(part.quality.executions for part in pool.parts):
            raise InputError(
                f"The data holds no trades, which the {clock} clock needs. "
                "To train on it, set samples.clock to events, mid_changes or time."
            )


def _of_index(context: features.Context) -> list[pl.Expr]:
    return [
        context.at(pl.col("seq")),
        context.at(pl.col("mid")),
        context.at(pl.col("mid")).shift().alias("before"),
        context.at(pl.col("spread")).cast(pl.Float32),
        imbalance(context)["imbalance"].cast(pl.Float32).alias("imbalance"),
    ]


def _of_group(context: features.Context, group: str) -> list[pl.Expr]:
    return [column.cast(pl.Float32).alias(PREFIX + name) for name, column in features.group(group)(context).items()]


def _evaluated(segment: pl.DataFrame, expressions: list[pl.Expr]) -> pl.DataFrame:
    try:  # the streaming engine is 30 times slower at gathers
        return segment.lazy().select(expressions).collect(engine="in-memory")
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"features.groups: {str(error).splitlines()[0]}. A feature needs one number per sample."
        ) from None
