"""Is the edge real? The leak check, the ledger of looks, the evidence and the verdict."""
