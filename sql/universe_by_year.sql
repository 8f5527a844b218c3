-- Stocks with daily prices in each year, and how many of them stop there. With none stopping, only survivors are here
WITH spans AS (
    SELECT symbol, min(date) AS first, max(date) AS last FROM bars WHERE interval = '1d' GROUP BY ALL
)
SELECT year, count(*) AS stocks, count(*) FILTER (year(first) = year) AS starting,
       count(*) FILTER (year(last) = year AND last < (SELECT max(last) - 7 FROM spans)) AS stopping
FROM (SELECT *, unnest(range(year(first), year(last) + 1)) AS year FROM spans)
GROUP BY ALL
ORDER BY year
