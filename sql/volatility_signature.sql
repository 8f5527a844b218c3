-- A day's realised volatility against the sampling interval. A slope at short intervals is microstructure noise
WITH per_second AS (
    SELECT symbol, date, epoch_ns(ts) // 1000000000 AS second, arg_max(mid, seq) AS mid FROM book GROUP BY ALL
), bars AS (
    SELECT symbol, date, seconds, second // seconds AS bar, arg_max(mid, second) AS mid
    FROM per_second, (SELECT unnest([1, 2, 5, 10, 30, 60, 120, 300]) AS seconds)
    GROUP BY ALL
), returns AS (
    SELECT *, ln(mid / lag(mid) OVER (PARTITION BY symbol, date, seconds ORDER BY bar)) AS r FROM bars
)
SELECT symbol, seconds, round(sqrt(sum(r * r) / count(DISTINCT date)) * 1e4, 2) AS volatility_bps
FROM returns
GROUP BY ALL
ORDER BY symbol, seconds
