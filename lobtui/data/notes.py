"""What an import took a file to be. Readers write it down as they go, and the report shows it."""

from dataclasses import dataclass, field


@dataclass
class Notes:
    """Each text is a short phrase that is the same for all files of one kind, so that the report can group them."""

    layout: str = ""  # such as "Databento MBO"
    symbol_from_name: bool = False  # the symbol was taken from the name of the file or its folder
    units: set[str] = field(default_factory=set)  # conversions, such as "prices in units of 1e-9"
    choices: set[str] = field(default_factory=set)  # such as "rows of series EQ only"
    guesses: set[str] = field(default_factory=set)  # each with the option that settles it
    columns: list[str] = field(default_factory=list)  # the file's own
    read: set[str] = field(default_factory=set)  # those of its columns that were used

    @property
    def left_out(self) -> list[str]:
        return [f"column {name}" if name.isdecimal() else name for name in self.columns if name not in self.read]

    def update(self, alike: "Notes") -> None:
        """Take on the notes of a file that this one was read together with."""
        self.layout, self.columns = alike.layout, alike.columns
        self.units |= alike.units
        self.choices |= alike.choices
        self.guesses |= alike.guesses
        self.read |= alike.read

    def to_json(self) -> dict[str, object]:
        phrases = {name: sorted(getattr(self, name)) for name in ("units", "choices", "guesses")}
        return {"layout": self.layout, "symbol_from_name": self.symbol_from_name, **phrases, "left_out": self.left_out}
