-- What resting orders earn from a fill, at once and 100 events later
WITH fills AS (
    SELECT symbol, type, size, side * (lag(mid) OVER day - price) / price * 1e4 AS at_once,
           side * (lead(mid, 100) OVER day - price) / price * 1e4 AS later
    FROM book
    WINDOW day AS (PARTITION BY symbol, date ORDER BY seq)
)
SELECT symbol, round(weighted_avg(at_once, size), 3) AS effective_half_spread_bps,
       round(weighted_avg(later, size), 3) AS realised_half_spread_bps
FROM fills
WHERE type IN (4, 5) AND at_once IS NOT NULL AND later IS NOT NULL
GROUP BY ALL
ORDER BY symbol
