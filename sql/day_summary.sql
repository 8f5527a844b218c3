-- Each symbol's day at a glance: events, trades, range and mean spread
SELECT symbol, date, count(*) AS events,
       count(*) FILTER (type IN (4, 5)) AS trades,
       sum(size) FILTER (type IN (4, 5)) AS volume,
       min(mid) AS low, max(mid) AS high,
       round(avg(spread / mid) * 1e4, 2) AS spread_bps
FROM book
GROUP BY ALL
ORDER BY symbol, date
