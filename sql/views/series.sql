-- Observed values only. `ts` starts the value's period, and `known_ts` is when it could first be known.
CREATE VIEW series AS
SELECT name, interval, date, seq, ts, known_ts, value
FROM stored_series;
