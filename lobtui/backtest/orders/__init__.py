"""The order-level simulator. `interface` is what a strategy sees, and `session` runs one through a book's rows."""
