"""A study is data: one TOML file that says what to sample, predict, train and trade."""
