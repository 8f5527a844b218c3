-- One row per bar. `ts` is its open and `known_ts` its close, both UTC: join other data on `known_ts`. `seq` is the
-- bar's slot counted from 1970, so a step of more than 1 is a gap, a night or a weekend.
CREATE VIEW bars AS
SELECT symbol, interval, date, seq, ts, known_ts, open, high, low, close, volume,
       adj_close, quote_volume, bid, ask, market_cap, trade_count, taker_volume
FROM stored_bars;
