-- Each symbol's bars at a glance: their span, the return over it, and the volatility of one bar
WITH returns AS (
    SELECT *, coalesce(adj_close, close) AS price,
           price / lag(price) OVER (PARTITION BY symbol, interval ORDER BY seq) - 1 AS change
    FROM bars
)
SELECT symbol, interval, count(*) AS bars, min(date) AS first, max(date) AS last,
       round(arg_max(price, seq) / arg_min(price, seq) - 1, 4) AS total_return,
       round(stddev(change) FILTER (isfinite(change)) * 1e4, 1) AS volatility_bps
FROM returns
GROUP BY ALL
ORDER BY symbol, interval
