-- Each series at a glance, with the error of forecasting "no change"
WITH steps AS (
    SELECT *, value - lag(value) OVER (PARTITION BY name, interval ORDER BY seq) AS step FROM series
)
SELECT name, interval, count(*) AS observed, min(date) AS first, max(date) AS last, min(value) AS low,
       max(value) AS high, round(avg(abs(step)), 6) AS repeat_mae
FROM steps
GROUP BY ALL
ORDER BY name, interval
