-- How long aggressors keep their direction. Executions at one instant count as one order
WITH orders AS (
    SELECT symbol, date, side, row_number() OVER (PARTITION BY symbol, date ORDER BY min(seq)) AS n
    FROM trades
    GROUP BY symbol, date, ts, side
)
SELECT a.symbol, lag, round(corr(a.side, b.side), 4) AS autocorrelation
FROM orders a
CROSS JOIN (SELECT unnest([1, 2, 3, 5, 10, 20, 50, 100]) AS lag)
JOIN orders b ON (b.symbol, b.date, b.n) = (a.symbol, a.date, a.n + lag)
GROUP BY ALL
ORDER BY 1, 2
