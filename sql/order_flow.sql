-- Order flow imbalance at the best quotes, summed over the last 50 events. Fit to be a study feature
WITH flows AS (
    SELECT symbol, date, seq,
           bid_sz_1 * (bid_px_1 >= lag(bid_px_1) OVER day)::INT - lag(bid_sz_1) OVER day * (bid_px_1 <= lag(bid_px_1) OVER day)::INT
         - ask_sz_1 * (ask_px_1 <= lag(ask_px_1) OVER day)::INT + lag(ask_sz_1) OVER day * (ask_px_1 >= lag(ask_px_1) OVER day)::INT
           AS flow
    FROM book
    WINDOW day AS (PARTITION BY symbol, date ORDER BY seq)
)
SELECT symbol, date, seq, sum(flow) OVER (PARTITION BY symbol, date ORDER BY seq ROWS 49 PRECEDING) AS ofi_50
FROM flows
ORDER BY symbol, date, seq
