"""A sample of each vendor's plain table. The values are made up."""

OHLC = {"open": 10, "high": 12, "low": 9, "close": 11}
TRADE = {"ts": "2023-03-07 10:00:00", "price": 99.5, "size": 2}
QUOTE = {"bid_px_1": 1.25, "ask_px_1": 1.26}

# A file's name, its header, a row in which {k} counts from 0 and {n} from 1, and what its first stored row holds.
FILES = [
    *(
        (
            "ABCUSD_PERP-1m-2023-03-07.csv",
            header,
            "1678{minute_ms},10,12,9,11,5,1678{minute_end_ms},45,7,3,27,0",
            {"symbol": "ABCUSD_PERP", "volume": 45, "taker_volume": 27, "quote_volume": None},
        )
        for header in (
            "",
            "open_time,open,high,low,close,volume,close_time,quote_volume,count,taker_buy_volume,"
            "taker_buy_quote_volume,ignore",
        )
    ),
    (
        "ABCUSDT-1m-2023-03-07.csv",
        "",
        "1678{minute_ms},10,12,9,11,5.00000000,1678{minute_end_ms},55,7,3,33,0",
        {"symbol": "ABCUSDT", "ts": "2023-03-07 10:00:00", "trade_count": 7, "taker_volume": 3, "venue": "binance"},
    ),
    (
        "ABCUSDT-trades-2023-03-07.csv",
        "",
        "5{k},99.5,2,199,1678183200{k}00,True,True",
        {"symbol": "ABCUSDT", **TRADE, "side": 1, "venue": "binance"},
    ),
    (
        "ABCUSDT-trades-2023-03-07.csv",
        "id,price,qty,quote_qty,time,is_buyer_maker",
        "5{k},99.5,2,199,1678183200{k}00,false",
        {**TRADE, "side": -1, "venue": "binance-futures"},
    ),
    ("ABCUSDT-aggTrades-2023-03.csv", "", "{k},99.5,2,7,8,1678183200{k}00000,False,True", {**TRADE, "side": -1}),
    ("ABCUSDT-aggTrades-2023-03.csv", "", "{k},99.5,2,7,8,1678183200{k}00,true", {**TRADE, "venue": "binance-futures"}),
    (
        "ABCUSDT-bookTicker-2023-03-07.csv",
        "update_id,best_bid_price,best_bid_qty,best_ask_price,best_ask_qty,transaction_time,event_time",
        "9{k},1.25,3,1.26,4,1678183200{k}00,1678183200{k}04",
        {"symbol": "ABCUSDT", "ts": "2023-03-07 10:00:00", **QUOTE, "ask_sz_1": 4},
    ),
    ("ABCUSDT-bookTicker-2023-03.csv", "", "9{k},1.25,3,1.26,4,1678183200{k}00,1678183200{k}04", QUOTE),
    (
        "20230307.csv",
        "timestamp,symbol,side,size,price,tickDirection,trdMatchID,grossValue,homeNotional,foreignNotional",
        "2023-03-07D10:00:0{k}.000000000,XBTUSD,Sell,199,99.5,MinusTick,a{k},2e8,2,199",
        {"symbol": "XBTUSD", **TRADE, "side": 1},
    ),
    (
        "ABCUSD2023-03-07.csv",
        "timestamp,symbol,side,size,price,tickDirection,trdMatchID,grossValue,homeNotional,foreignNotional",
        "167818320{k}.0000,ABCUSD,Buy,199,99.5,PlusTick,a{k},2e8,199,2",
        {"symbol": "ABCUSD", **TRADE, "side": -1},
    ),
    (
        "ABC-USDT-trades-2023-03-07.csv",
        "instrument_name,trade_id,side,price,size,created_time",
        "ABC-USDT,4{k},buy,99.5,2,1678183200{k}00",
        {"symbol": "ABC-USDT", **TRADE},
    ),
    ("ABCEUR.csv", "", "167818320{k},99.5,2", {"symbol": "ABCEUR", **TRADE, "instrument": "crypto"}),
    ("acme.csv", "time,price,volume", "2023-03-07 10:00:00.{k}0,99.5,2", {"symbol": "ACME", **TRADE}),
    ("XBTUSD_1.csv", "", "1678{minute_s},10,12,9,11,5,7", {"symbol": "XBTUSD", **OHLC, "trade_count": 7}),
    ("ABC_USDT-1m.csv", "", "1678{minute_ms},10,12,9,11,5", {"symbol": "ABCUSDT", **OHLC, "volume": 5}),
    ("ABC-USD.csv", "", "1678{minute_s},9,12,10,11,5", {"symbol": "ABC-USD", **OHLC}),
    ("IBM.txt", "", "03/17/2023,09:3{k},10,12,9,11,5", {"ts": "2023-03-17 13:30:00", **OHLC}),
    (
        "SPY_full_1min_adjsplit.txt",
        "",
        "2023-03-07 04:0{k}:00,10,12,9,11,5",
        {"symbol": "SPY", "ts": "2023-03-07 09:00:00"},
    ),
    ("ES 03-23.Last.txt", "", "20230307 100{n}00;10;12;9;11;5", {"symbol": "ES 03-23", "ts": "2023-03-07 10:00:00"}),
    ("ES 03-23.Last.txt", "", "20230307 10000{k} 0000000;99.5;2", TRADE),
    (
        "DAT_ASCII_EURUSD_M1_2023.csv",
        "",
        "20230307 100{k}00;10;12;9;11;0",
        {"symbol": "EURUSD", "ts": "2023-03-07 15:00:00", **OHLC, "volume": None},
    ),
    ("DAT_MT_EURUSD_M1_2023.csv", "", "2023.07.07,10:0{k},10,12,9,11,0", {"ts": "2023-07-07 15:00:00", **OHLC}),
    (
        "DAT_ASCII_EURUSD_T_202303.csv",
        "",
        "20230307 100000{n}00,1.25,1.26,0",
        {"ts": "2023-03-07 15:00:00.100000", **QUOTE},
    ),
    (
        "EURUSD-2023-03.csv",
        "",
        "EUR/USD,20230307 10:00:0{k}.000,1.25,1.26",
        {"symbol": "EUR/USD", **QUOTE, "bid_sz_1": None},
    ),
    (
        "GBPUSD_Ticks_17.03.2023-17.03.2023.csv",
        "Gmt time,Ask,Bid,AskVolume,BidVolume",
        "17.03.2023 10:00:0{k}.000,1.26,1.25,0.75,1.5",
        {"symbol": "GBPUSD", **QUOTE, "instrument": "currencies"},
    ),
    (
        "GBPUSD_Candlestick_1_M_BID_17.03.2023-17.03.2023.csv",
        "Gmt time,Open,High,Low,Close,Volume",
        "17.03.2023 10:0{k}:00.000,10,12,9,11,5",
        {"symbol": "GBPUSD", "ts": "2023-03-17 10:00:00"},
    ),
    ("GBPUSD.csv", "Local time,Close", "17.03.2023 10:0{k}:00.000 GMT+0100,11", {"ts": "2023-03-17 09:00:00"}),
    (
        "EURUSD_H1.csv",
        "<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>\t<SPREAD>",
        "2023.03.07\t1{k}:00:00\t10\t12\t9\t11\t70\t0\t7",
        {"symbol": "EURUSD", "ts": "2023-03-07 10:00:00", "volume": 70},
    ),
    (
        "ABC-USD.csv",
        "timeOpen;timeClose;name;open;high;low;close;volume;marketCap;timestamp",
        "2023-01-0{n}T00:00:00.000Z;2023-01-0{n}T23:59:59.999Z;2781;10;12;9;11;55;900;2023-01-0{n}T23:59:59.999Z",
        {"symbol": "ABC-USD", "ts": "2023-01-01 00:00:00", "known_ts": "2023-01-02 00:00:00", "quote_volume": 55},
    ),
    (
        "Binance_ABCBTC_minute.csv",
        "https://example.com\nUnix,Date,Symbol,Close,Volume ABC,Volume BTC,tradecount",
        "1678{minute_ms},2023-03-07 10:0{k}:00,ABCBTC,11,5,55,7",
        {"volume": 5, "quote_volume": 55, "trade_count": 7, "instrument": "crypto"},
    ),
    (
        "Bitstamp_ABCUSD_minute.csv",
        "unix,date,symbol,close,Volume USD,Volume ABC",
        "1678{minute_ms},2023-03-07 10:0{k}:00,ABCUSD,11,55,5",
        {"volume": 5, "quote_volume": 55},
    ),
    (
        "book.csv",
        "origin_time,received_time,bid_0_price,bid_0_size,ask_0_price,ask_0_size,symbol,exchange",
        "2023-03-07 10:00:0{k},2023-03-07 10:00:0{k}.007,1.25,3,1.26,4,ABC-USDT,BINANCE",
        {"symbol": "ABC-USDT", "ts": "2023-03-07 10:00:00.007000", **QUOTE, "venue": "binance"},
    ),
    (
        "minute_aggs.csv",
        "ticker,volume,open,close,high,low,window_start,transactions",
        "ACME,5,10,11,12,9,1678{minute_ms}000000,7",
        {"symbol": "ACME", "ts": "2023-03-07 10:00:00", **OHLC, "trade_count": 7},
    ),
    (
        "bars.csv",
        "symbol,timestamp,open,high,low,close,volume,trade_count,vwap",
        "ACME,2023-03-0{n} 05:00:00+00:00,10,12,9,11,5,7,10.5",
        {"known_ts": "2023-03-01 21:00:00", "trade_count": 7, "quote_volume": 52.5},
    ),
    (
        "ACME.csv",
        ",date,open,high,low,close,volume,average,barCount",
        "{k},20230307 09:3{k}:00 US/Eastern,10,12,9,11,-1.0,-1.0,-1",
        {"ts": "2023-03-07 14:30:00", "volume": None, "trade_count": None},
    ),
    (
        "ESH23.txt",
        "Date, Time, Open, High, Low, Last, Volume, NumberOfTrades, BidVolume, AskVolume",
        "2023/3/7, 13:3{k}:00, 10, 12, 9, 11, 5, 4, 2, 3",
        {**OHLC, "trade_count": 4, "taker_volume": 3},
    ),
    (
        "NASDAQ_ACME, 1.csv",
        "time,open,high,low,close,Volume MA,Volume",
        "1678{minute_s},10,12,9,11,4,5",
        {"symbol": "ACME", "volume": 5},
    ),
    ("ACME.csv", "Dates,PX_OPEN,PX_HIGH,PX_LOW,PX_LAST,PX_VOLUME", "2023-03-0{n},10,12,9,11,#N/A N/A", OHLC),
    (
        "ACME.csv",
        "date,close,high,low,open,volume,adjClose,adjHigh,adjLow,adjOpen,adjVolume,divCash,splitFactor",
        "2023-03-0{n}T00:00:00.000Z,11,12,9,10,5,5.5,6,4.5,5,10,0,1",
        {"ts": "2023-03-01 14:30:00", **OHLC, "adj_close": 5.5},
    ),
    (
        "taq.csv",
        "DATE,TIME_M,EX,BID,BIDSIZ,ASK,ASKSIZ,SYM_ROOT,SYM_SUFFIX",
        "20230307,9:45:0{k}.000000000,N,1.25,3,1.26,4,BRK,B",
        {"symbol": "BRK.B", "ts": "2023-03-07 14:45:00", **QUOTE, "bid_sz_1": 300},
    ),
    (
        "taq.csv",
        "DATE,TIME_M,EX,SYM_ROOT,SYM_SUFFIX,SIZE,PRICE,TR_CORR",
        "2023-03-07,5:00:0{k}.000000000,N,ACME,,2,99.5,00",
        {"symbol": "ACME", **TRADE},
    ),
    (
        "output.csv",
        "#RIC,Domain,Date-Time,GMT Offset,Type,Price,Volume",
        "ACME.PA,Market Price,2023-03-07T10:00:0{k}.000000000Z,+1,Trade,99.5,2",
        {"symbol": "ACME.PA", **TRADE, "venue": "XPAR"},
    ),
    (
        "daily.csv",
        "ts_code,trade_date,open,high,low,close,pre_close,vol,amount",
        "000001.SZ,2023030{n},10,12,9,11,10,5,5.5",
        {"known_ts": "2023-03-01 07:00:00", "volume": 500, "quote_volume": 5500, "venue": "XSHE"},
    ),
    (
        "history.csv",
        "date,time,code,open,high,low,close,volume,amount,adjustflag",
        "2023-03-07,20230307093{n}00000,sh.600000,10,12,9,11,5,55,3",
        {"symbol": "sh.600000", "ts": "2023-03-07 01:30:00", "quote_volume": 55, "venue": "XSHG"},
    ),
    (
        "600000.csv",
        "日期,开盘,收盘,最高,最低,成交量,成交额",
        "2023-03-0{n},10,11,12,9,5,5500",
        {"symbol": "600000", "known_ts": "2023-03-01 11:00:00", **OHLC, "volume": 5},
    ),
    (
        "BhavCopy_NSE_CM_0_0_0_20230301_F_0000.csv",
        "TradDt,BizDt,TckrSymb,SctySrs,OpnPric,HghPric,LwPric,ClsPric,LastPric,TtlTradgVol",
        "2023-03-0{n},2023-03-0{n},BOLT,N1,1,1,1,1,1,1\n2023-03-0{n},2023-03-0{n},BOLT,EQ,10,12,9,11,10,5",
        {"symbol": "BOLT", "known_ts": "2023-03-01 13:30:00", **OHLC, "volume": 5},
    ),
    (
        "cm01MAR2023bhav.csv",
        "SYMBOL,SERIES,OPEN,HIGH,LOW,CLOSE,LAST,PREVCLOSE,TOTTRDQTY,TOTTRDVAL,TIMESTAMP,TOTALTRADES,",
        "BOLT,EQ,10,12,9,11,10,10,5,55,0{n}-MAR-2023,7,\nBOLT,N1,1,1,1,1,1,1,1,1,0{n}-MAR-2023,1,",
        {**OHLC, "volume": 5, "trade_count": 7},
    ),
    (
        "ACME Historical Data.csv",
        "Date,Price,Open,High,Low,Vol.,Change %",
        "03/2{k}/2023,11,10,12,9,72.56M,0.1%",
        {"symbol": "ACME", "volume": 72_560_000},
    ),
    ("EUR_USD Historical Data.csv", "Date,Price,Open,Vol.", "03/2{k}/2023,11,10,-", {"symbol": "EURUSD", "close": 11}),
    (
        "daily_adjusted_ACME.csv",
        "Date,Close,Total Trade Quantity",
        "2023-03-0{n},11,5",
        {"symbol": "ACME", "volume": 5},
    ),
    (
        "acme.us.txt",
        "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>",
        "ACME.US,D,2023030{n},000000,10,12,9,11,5,0",
        {"symbol": "ACME.US", "ts": "2023-03-01 14:30:00", **OHLC},
    ),
    ("acme.csv", "", "2023030{n} 00:00,100000,120000,90000,110000,5", {"symbol": "ACME", **OHLC, "volume": 5}),
    ("abcusd.csv", "", "2023030{n} 00:00,10,12,9,11,5.25", {**OHLC, "volume": 5.25}),
]
