-- Traded volume by time of day, and the share of it that was hidden
SELECT symbol, round(hour(local_time) + minute(local_time) // 10 / 6, 2) AS hour,
       sum(size) AS volume, round(sum(size * hidden::INT) / sum(size), 3) AS hidden_share
FROM trades
GROUP BY ALL
ORDER BY symbol, hour
