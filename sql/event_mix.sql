-- Orders added, cancelled and executed, as shares of all events
SELECT symbol,
       ['snapshot', 'new', 'part cancelled', 'deleted', 'executed', 'hidden executed', 'cross', 'halt'][type + 1] AS event,
       count(*) AS events, round(count(*) / sum(count(*)) OVER (PARTITION BY symbol), 4) AS share
FROM book
GROUP BY symbol, type
ORDER BY symbol, type
