-- The mean size at each level of the book
SELECT symbol, split_part(name, '_', 3)::INT AS level,
       round(avg(size) FILTER (name LIKE 'bid%'), 2) AS bid_size, round(avg(size) FILTER (name LIKE 'ask%'), 2) AS ask_size
FROM (SELECT symbol, avg(COLUMNS('_sz_')) FROM book GROUP BY symbol) UNPIVOT (size FOR name IN (COLUMNS('_sz_')))
GROUP BY ALL
ORDER BY symbol, level
