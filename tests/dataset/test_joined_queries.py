import duckdb
import pytest

from lobtui.dataset.joined_queries import joined, separated

ROWS = "(SELECT 'A' AS symbol, DATE '2024-01-02' + (range = 3)::INTEGER AS date, range AS seq FROM range(1, 4))"


@pytest.mark.parametrize(("view", "next_day"), [("book", None), ("bars", 10)])
def test_a_sparse_feature_keeps_its_last_value_as_it_would_alone(view, next_day):
    queries = [
        f"-- é\nWITH own AS (\nFROM {view}\n)\nSELECT symbol, date, seq, seq * 10 AS a FROM own WHERE seq = 1; -- done",
        f"SELECT *, -seq AS b FROM {view} WHERE seq > 1 -- later",
    ]
    with duckdb.connect() as connection:
        connection.execute(f"CREATE VIEW {view} AS FROM {ROWS}")
        found = connection.sql(joined(queries))
        assert found.columns == ["symbol", "date", "seq", "a", "b"]
        assert found.order("seq").select("a, b").fetchall() == [(10, None), (10, -2), (next_day, -3)]
    assert separated(joined(queries)) == [queries[0].removesuffix("; -- done"), queries[1]]
    assert separated(edited := joined(queries) + " WHERE b < 0") == [edited]
    assert separated(joined(queries[1:])) == queries[1:] and separated("") == []
