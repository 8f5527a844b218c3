-- The 50 largest changes from one bar to the next. An unadjusted split or a bad price shows here
SELECT symbol, interval, date, ts,
       lag(coalesce(adj_close, close)) OVER own AS before, coalesce(adj_close, close) AS after,
       round(after / before - 1, 4) AS change, seq - lag(seq) OVER own AS slots_apart
FROM bars
WINDOW own AS (PARTITION BY symbol, interval ORDER BY seq)
QUALIFY before > 0 AND after > 0
ORDER BY greatest(after / before, before / after) DESC, symbol, ts
LIMIT 50
