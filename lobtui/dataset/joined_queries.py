"""Several feature queries as the one that `features.sql` holds, and back."""

import re
from collections.abc import Sequence

import duckdb

from lobtui.data import sql

_PART = re.compile(
    r"^feature_\d+ AS \(\n(.*?)\n\)(?=,\nfeature_\d+ AS \(\n|\nSELECT \* FROM \(SELECT symbol)", re.M | re.S
)


def joined(queries: Sequence[str]) -> str:
    """One query with the columns of all. On a row that only some give, the others keep their last values."""
    if len(queries) < 2:
        return "".join(queries)
    names = [f"feature_{number}" for number in range(1, len(queries) + 1)]
    parts = ",\n".join(f"{name} AS (\n{_statement(query)}\n)" for name, query in zip(names, queries, strict=True))
    keys = names[0] + "".join(f" FULL JOIN {name} USING (symbol, date, seq)" for name in names[1:])
    # As a sample takes them: a book's values last for their day, and a bar's until the symbol's next.
    if sql.mentions(parts, sql.BOOK_VIEWS):
        latest = [f"ASOF LEFT JOIN {name} USING (symbol, date, seq)" for name in names]
    else:
        latest = [f"ASOF LEFT JOIN (SELECT * EXCLUDE (date) FROM {name}) USING (symbol, seq)" for name in names]
    return "\n".join(["WITH", parts, f"SELECT * FROM (SELECT symbol, date, seq FROM {keys})", *latest])


def separated(query: str) -> list[str]:
    """The queries that `joined` was given. Any other text, or one that was edited since, is a single query."""
    parts = _PART.findall(query)
    return parts if parts and joined(parts) == query.strip() else [query] * bool(query.strip())


def _statement(query: str) -> str:
    """Without the semicolons that may end it."""
    text = query.encode()  # the tokens' places count bytes
    for place in reversed([at for at, kind in duckdb.tokenize(query) if kind != duckdb.token_type.comment]):
        if text[place : place + 1] != b";":
            break
        text = text[:place]
    return text.decode().strip()
