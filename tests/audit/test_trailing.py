"""Only a query that cannot look ahead is spared the search for rare leaks."""

import pytest

from lobtui import resources
from lobtui.dataset.sources.probes import database
from lobtui.dataset.sources.trailing_queries import is_trailing
from tests.audit import rare_leaks, test_leaks

DAY = "PARTITION BY symbol, date ORDER BY seq"


def feature(expression, rest="book"):
    return f"SELECT symbol, date, seq, {expression} AS mine FROM {rest}"


TRAILING = [
    *((resources.bundled("sql") / f"{name}.sql").read_text() for name in ("order_flow", "microprice_edge")),
    feature("if(b.size > 5 AND side IN (1, 2), ln(b.mid), coalesce(price, 0)::INT)", "trades b WHERE NOT hidden"),
    feature(f"mid / avg(mid) FILTER (type = 4) OVER ({DAY} ROWS BETWEEN 20 PRECEDING AND 1 PRECEDING)"),
    feature("lag(r, 3) OVER (PARTITION BY symbol, side ORDER BY date, seq)", "(SELECT *, mid - price AS r FROM book)"),
]
OTHERS = [
    *map(feature, test_leaks.LEAKS.values()),
    *(feature(case[0], f"book t {case[1]}").replace("BY n", "BY date, seq") for case in rare_leaks.LEAKS.values()),
    feature("lag(mid) OVER (PARTITION BY symbol ORDER BY seq)"),  # the row before may be of a later day
    feature("lag(mid) OVER (PARTITION BY date ORDER BY seq)"),
    feature("sum(size) OVER (PARTITION BY symbol ORDER BY date)"),
    feature(f"lag(mid, -1) OVER ({DAY})"),
    feature(f"lag(mid, side) OVER ({DAY})"),
    feature(f"lag(mid) OVER ({DAY} DESC)"),
    feature(f"lag(mid ORDER BY seq DESC) OVER ({DAY})"),
    feature(f"ntile(4) OVER ({DAY})"),
    feature(f"cume_dist() OVER ({DAY})"),
    feature(f"fill(price) OVER ({DAY})"),
    feature(f"max(mid) OVER ({DAY} ROWS BETWEEN 1 PRECEDING AND -1 PRECEDING)"),
    feature(f"max(mid) OVER ({DAY} ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)"),
    feature("random()"),
    feature("geomean(mid)") + " GROUP BY ALL",
    feature("mid") + " ORDER BY mid LIMIT 100",
    feature("mid") + " USING SAMPLE 100",
    feature("mid") + " UNION ALL " + feature("mid"),
    feature("mid", "series"),
    feature("mid", "(SELECT * REPLACE (seq - 1 AS seq) FROM book)"),
    feature("mid", "(SELECT symbol, date, seq - 1 AS SEQ, mid FROM book)"),
    feature("mid", "(SELECT symbol, date, seq - 1, mid FROM book) t(symbol, date, seq, mid)"),
    feature("mid", "(SELECT DISTINCT ON (symbol, date) * FROM book ORDER BY mid DESC)"),
    "WITH t(symbol, date, seq, mid) AS (SELECT symbol, date, seq - 1, mid FROM book) FROM t",
    f"SELECT symbol, date, b.seq, mid FROM (SELECT *, lag(b) OVER ({DAY}) AS b FROM book b)",
    "SELECT nothing that parses",
]


@pytest.fixture(scope="module")
def connection():
    return database()


def test_what_trails_and_what_may_not(connection):
    assert not [query for query in TRAILING if not is_trailing(connection, query, "book")]
    assert not [query for query in OTHERS if is_trailing(connection, query, "book")]


def test_a_date_orders_only_daily_bars(connection):
    query = feature("sum(volume) OVER (PARTITION BY symbol ORDER BY date)", "bars")
    assert is_trailing(connection, query, "daily bars") and not is_trailing(connection, query, "bars")
