-- What became of each strategy's orders, and how long they were live, in the latest run whose orders rested
SELECT strategy, status, count(*) AS orders, sum(quantity) AS size, sum(filled) AS filled,
    round(median(epoch_ns(end_ts) - epoch_ns(live_ts)) / 1e9, 3) AS median_live_s,
    median(ahead) AS median_ahead
FROM orders
WHERE run = (SELECT max(run) FROM orders)
GROUP BY ALL
ORDER BY strategy, status
