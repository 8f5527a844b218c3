-- One row for each time that a strategy went from holding none of a symbol to holding none again. A fill that turns a
-- long into a short ends one round trip and starts the next. `pnl` is after all costs, borrowing and funding among
-- them, and `bps` is that over the value entered. One that is still open has no exit and no profit.
WITH followed AS (
    SELECT *,
           lag(position, 1, 0) OVER own AS before,
           before <> 0 AND sign(position) <> sign(before) AS closes,
           sum(pnl) OVER (own ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS earned
    FROM numbered_fills
    WINDOW own AS (PARTITION BY run, strategy, symbol ORDER BY number)
), settled AS (
    -- A portfolio of 0.2.0 gave each fill the profit up to the next one. Move it to the fill that ends the round trip.
    SELECT * REPLACE (
        CASE WHEN NOT bool_or(before = 0 AND pnl IS NOT NULL) OVER (PARTITION BY run, strategy, symbol) THEN pnl
             WHEN closes THEN earned - lag(earned, 1, 0) OVER (PARTITION BY run, strategy, symbol, closes ORDER BY number)
        END AS pnl
    )
    FROM followed
), counted AS (
    SELECT *, count(pnl) OVER (own ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS trip
    FROM settled
    WINDOW own AS (PARTITION BY run, strategy, symbol ORDER BY number)
), legs AS (
    SELECT *,
           CASE WHEN is_second THEN position WHEN pnl IS NULL THEN quantity ELSE -before END AS traded,
           sign(CASE WHEN is_second OR before = 0 THEN position ELSE before END) AS side,
           pnl IS NOT NULL AND NOT is_second AS ends,
           sign(traded) = side AS enters
    FROM counted JOIN (VALUES (false), (true)) AS parts(is_second) ON NOT is_second OR (pnl IS NOT NULL AND position <> 0)
)
SELECT run, strategy, symbol,
       arg_min(date, number) AS date,
       arg_min(seq, number) AS seq,
       arg_min(ts, number) AS ts,
       any_value(date) FILTER (ends) AS exit_date,
       any_value(seq) FILTER (ends) AS exit_seq,
       any_value(ts) FILTER (ends) AS exit_ts,
       (epoch_ns(exit_ts) - epoch_ns(arg_min(ts, number))) / 1e9 AS held_s,
       any_value(side)::TINYINT AS side,
       sum(abs(traded)) FILTER (enters) AS quantity,
       sum(price * traded) FILTER (enters) / sum(traded) FILTER (enters) AS entry_price,
       sum(price * traded) FILTER (NOT enters) / sum(traded) FILTER (NOT enters) AS exit_price,
       count(*) AS fills,
       sum(fee * abs(traded / quantity)) AS fee,
       any_value(pnl) FILTER (ends) AS pnl,
       1e4 * any_value(pnl) FILTER (ends) / abs(sum(traded * price * multiplier) FILTER (enters)) AS bps
FROM legs
GROUP BY run, strategy, symbol, trip + is_second::INTEGER
