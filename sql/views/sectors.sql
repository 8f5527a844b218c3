-- Each stock's sector and industry, as the newest list gives them.
CREATE VIEW sectors AS
SELECT symbol, sector, industry
FROM stored_sectors;
