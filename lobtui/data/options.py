"""What a user can say about files that do not say it themselves."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ImportOptions:
    symbol: str | None = None
    date: str | None = None  # ISO
    timezone: str | None = None
    instrument: str | None = None
    day_first: bool | None = None
    columns: dict[str, str] = field(default_factory=dict)  # our name to the file's
