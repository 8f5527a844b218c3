"""The manifest: the file that lists a store's parts, in its formats."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from lobtui import checksums, files
from lobtui.data.closures import Closures
from lobtui.data.parts import Part, Quality
from lobtui.data.statement import Statement
from lobtui.errors import DamagedError, check_format

FORMAT = 3  # 1 held only books, and 2 no facts or earlier versions. Both still open
_FACTS = {"file", "stated", "in_file", "closures", "fits_session", "doubt", "extras", "delays", "checksum"}
_GUESSED_ZONES = ("UTC", "America/New_York")  # a table in any other was imported with --timezone


@dataclass
class Manifest:
    parts: list[Part] = field(default_factory=list)  # oldest first
    # Names, sizes and times of imported files, so that they are not parsed again; and spans that a fetch found empty.
    seen: dict[str, list[str]] = field(default_factory=dict)
    earlier: list[Part] = field(default_factory=list)  # from before a fact was stated, for the runs that read them


def _stored(part: Part) -> dict[str, Any]:
    """Facts are left out where there are none, since a manifest may list many parts."""
    nested = {
        "stated": part.stated.given(),
        "in_file": part.in_file.given(),
        "closures": part.closures and vars(part.closures),
    }
    keys = vars(part) | {"quality": vars(part.quality)} | nested
    return {key: value for key, value in keys.items() if value or key not in _FACTS}


# Made once, for speed.
_NO_FACTS: dict[str, Any] = {"stated": Statement(), "in_file": Statement(), "closures": Closures()}
_statement = lru_cache(maxsize=256)(Statement)


def _part(stored: dict[str, Any], version: int) -> Part:
    if version < 3 and stored["source"] in ("ohlcv", "snapshots", "table") and stored["timezone"] not in _GUESSED_ZONES:
        stored["stated"] = {"timezone": stored["timezone"]}
    for key in stored.keys() & {"stated", "in_file"}:
        stored[key] = _statement(**stored[key])
    if "closures" in stored:
        stored["closures"] = Closures(**{key: tuple(map(tuple, spans)) for key, spans in stored["closures"].items()})
    stored["quality"] = Quality(**stored["quality"])
    return Part(**_NO_FACTS | stored)


@lru_cache(maxsize=4)
def _parsed(path: Path, text: bytes) -> Manifest:
    try:
        stored = checksums.from_json(text)
        check_format(stored.get("format"), FORMAT, f"The store in {path.parent}")
        parts = [_part(part, stored["format"]) for part in stored["parts"]]
        return Manifest(parts, stored["seen"], [_part(part, stored["format"]) for part in stored.get("earlier", [])])
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise DamagedError(f"{path} is damaged: {error}.") from None


def _spare(path: Path) -> Path:
    return path.with_suffix(".spare.json")


def load(path: Path) -> Manifest | None:
    """Parse the manifest, or else its spare copy, and remember it, since screens ask often."""
    damage = None
    for copy in (path, _spare(path)):
        try:
            held = _parsed(copy, copy.read_bytes())
            return Manifest(list(held.parts), dict(held.seen), list(held.earlier))
        except FileNotFoundError:
            pass
        except DamagedError as error:
            damage = error
    if damage:
        raise damage
    return None


def save(path: Path, manifest: Manifest) -> None:
    """The spare is written first, so that it is never behind, and cannot bring back what was removed."""
    text = _text(manifest)
    files.write_text(_spare(path), text)
    files.write_text(path, text)


def load_head(path: Path) -> list[Part]:
    """The part of a day that is being recorded, unless it has just moved to the manifest."""
    try:
        return _parsed.__wrapped__(path, path.read_bytes()).parts
    except FileNotFoundError:
        return []


def save_head(path: Path, part: Part) -> None:
    files.write_text(path, _text(Manifest([part])))


def _text(manifest: Manifest) -> str:
    parts, earlier = list(map(_stored, manifest.parts)), list(map(_stored, manifest.earlier))
    return checksums.to_json({"format": FORMAT, "parts": parts, "seen": manifest.seen, "earlier": earlier})


def put(manifest: Manifest, parts: list[Part], replaced: Iterable[Part]) -> None:
    """Add parts. A new version keeps the place of the one before, since the order says who wins a tie."""
    ids, gone = {part.id for part in parts}, {part.id for part in replaced}
    places = {part.lineage: place for place, part in enumerate(manifest.parts) if part.id in gone}
    listed = {part.id: (place, part) for place, part in enumerate(manifest.parts) if part.id not in gone}
    for part in parts:
        listed.setdefault(part.id, (places.get(part.lineage, len(manifest.parts)), part))
    manifest.earlier = [part for part in manifest.earlier if part.id not in ids]
    manifest.earlier += [part for part in manifest.parts if part.id in gone and part.id not in ids]
    manifest.parts = [part for _, part in sorted(listed.values(), key=lambda pair: pair[0])]
    manifest.seen = {key: seen for key, seen in manifest.seen.items() if gone.isdisjoint(seen)}
