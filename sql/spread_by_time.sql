-- The spread by time of day, weighted by how long each quote stood
WITH quotes AS (
    SELECT symbol, local_time, spread / mid * 1e4 AS bps,
           lead(epoch_ns(ts)) OVER (PARTITION BY symbol, date ORDER BY seq) - epoch_ns(ts) AS stood_ns
    FROM book
)
SELECT symbol, round(hour(local_time) + minute(local_time) // 10 / 6, 2) AS hour,
       round(weighted_avg(bps, stood_ns), 3) AS spread_bps
FROM quotes
GROUP BY ALL
ORDER BY symbol, hour
