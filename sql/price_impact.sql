-- How far the mid has moved the aggressor's way 20 events after a trade, by the trade's size decile
WITH moves AS (
    SELECT symbol, date, seq, type, size,
           -side * (lead(mid, 20) OVER day / lag(mid) OVER day - 1) * 1e4 AS bps
    FROM book
    WINDOW day AS (PARTITION BY symbol, date ORDER BY seq)
), ranked AS (
    SELECT *, ntile(10) OVER (PARTITION BY symbol ORDER BY size, date, seq) AS decile FROM moves WHERE type IN (4, 5)
)
SELECT symbol, decile, round(avg(bps), 4) AS impact_bps, round(avg(size), 2) AS mean_size
FROM ranked
GROUP BY ALL
ORDER BY symbol, decile
