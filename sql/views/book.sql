-- One row per book event, with the book as it stands after it. Order and join by (symbol, date, seq), never by time
-- alone: many events share a timestamp. `ts` is UTC to the nanosecond; `date` and `local_time` are the venue's.
CREATE VIEW book AS
SELECT * REPLACE (local_time::TIME AS local_time)
FROM stored_book;
