-- The median size at the best quotes, by time of day
SELECT symbol, round(hour(local_time) + minute(local_time) // 10 / 6, 2) AS hour,
       median(bid_sz_1) AS bid_size, median(ask_sz_1) AS ask_size
FROM book
GROUP BY ALL
ORDER BY symbol, hour
