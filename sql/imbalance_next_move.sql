-- How often the next change of the mid is a rise, by the imbalance of the best queues
WITH steps AS (
    SELECT symbol, date, seq, (bid_sz_1 - ask_sz_1) / (bid_sz_1 + ask_sz_1) AS imbalance,
           nullif(lead(mid) OVER (PARTITION BY symbol, date ORDER BY seq) - mid, 0) AS change
    FROM book
), coming AS (
    SELECT symbol, imbalance,
           last_value(change IGNORE NULLS) OVER (PARTITION BY symbol, date ORDER BY seq DESC) AS next_change
    FROM steps
)
SELECT symbol, round(imbalance * 5) / 5 + 0.0 AS imbalance, round(avg((next_change > 0)::INT), 3) AS share_up, count(*) AS rows
FROM coming
WHERE next_change IS NOT NULL AND imbalance IS NOT NULL
GROUP BY 1, 2
ORDER BY 1, 2
