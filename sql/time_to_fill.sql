-- The share of resting orders that were first filled within a time of arriving, in the latest run whose orders rested
WITH waits AS (
    SELECT strategy, (epoch_ns(first_fill_ts) - epoch_ns(live_ts)) / 1e9 AS wait_s
    FROM orders
    WHERE run = (SELECT max(run) FROM orders) AND kind != 'crossing' AND status != 'refused'
)
SELECT strategy, within_s, round(count(*) FILTER (wait_s <= within_s) / count(*), 4) AS share_filled
FROM waits, (SELECT unnest([0.01, 0.1, 1, 10, 60]::DOUBLE[]) AS within_s)
GROUP BY ALL
ORDER BY strategy, within_s
