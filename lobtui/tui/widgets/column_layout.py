"""Which of a table's columns fit its width. A column is shown whole or not at all, so that no number is ever cut."""

from collections.abc import Sequence

from rich.text import Text

GAP = 2
_LONGEST_TEXT = 60
_PROSE, _LEAST_PROSE = 32, 12  # text that is longer than any time may end in an ellipsis, if this much of it shows

Layout = tuple[tuple[int, int], ...]  # the index and width of each column in view


def fitted(widths: Sequence[int], numeric: Sequence[bool], first: int, room: int) -> Layout:
    """Lay out columns from `first` on. The leftmost, which names the row, stays in view if it is narrow."""
    pinned = [0] if first and widths[0] <= room // 4 else []
    shown: list[tuple[int, int]] = []
    for index in [*pinned, *range(first, len(widths))]:
        width = widths[index] if numeric[index] else min(widths[index], _LONGEST_TEXT)
        if width > room:
            is_prose = not numeric[index] and width > _PROSE and room >= _LEAST_PROSE
            if is_prose or index == first:
                shown.append((index, max(room, 1)))
            break
        shown.append((index, width))
        room -= width + GAP
    return tuple(shown)


def padded(cell: Text, width: int, numeric: bool) -> Text:
    """A cell at exactly this width. A number that even a whole line cannot hold is hatched, as in a spreadsheet."""
    text = Text("#" * width) if numeric and cell.cell_len > width else cell.copy()
    text.truncate(width, overflow="ellipsis")
    text.align("right" if numeric else "left", width)
    return text
