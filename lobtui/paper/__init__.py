"""Paper trading: a stream that is fed stored or live rows, and whose results are kept as it goes."""
