-- The microprice less the mid, in half spreads. Fit to be a study feature
SELECT symbol, date, seq,
       ((ask_px_1 * bid_sz_1 + bid_px_1 * ask_sz_1) / (bid_sz_1 + ask_sz_1) - mid) / nullif(spread / 2, 0) AS micro_edge
FROM book
ORDER BY symbol, date, seq
