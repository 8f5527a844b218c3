-- How a bar's return correlates with the one before and with the five before: below zero is reversal
WITH returns AS (
    SELECT interval, coalesce(adj_close, close) AS price,
           lead(price) OVER own / price - 1 AS next,
           price / lag(price) OVER own - 1 AS last_1,
           price / lag(price, 5) OVER own - 1 AS last_5
    FROM bars
    WHERE price > 0
    WINDOW own AS (PARTITION BY symbol, interval ORDER BY seq)
)
SELECT interval, count(next) AS bars, round(corr(next, last_1), 4) AS with_last_1,
       round(corr(next, last_5), 4) AS with_last_5
FROM returns
GROUP BY ALL
ORDER BY interval
