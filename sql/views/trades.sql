-- Executions, visible (type 4) and hidden (type 5). Auction crosses (type 6) repeat executions, and are left out.
-- `side` is the aggressor's, 1 to buy and -1 to sell: the opposite of `book.side`, which is the resting order's.
CREATE VIEW trades AS
SELECT symbol, date, seq, ts, local_time, type, size, price, -side AS side, type = 5 AS hidden, mid, spread
FROM book
WHERE type IN (4, 5);
