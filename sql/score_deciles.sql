-- The move that followed each decile of each model's score, on the validation rows of the latest run
WITH ranked AS (
    SELECT model, move_bps, ntile(10) OVER (PARTITION BY model ORDER BY score, symbol, date, seq) AS decile
    FROM predictions
    WHERE split = 'validation' AND run = (SELECT max(run) FROM runs WHERE status = 'finished')
)
SELECT model, decile, round(avg(move_bps), 4) AS move_bps
FROM ranked
GROUP BY ALL
ORDER BY model, decile
