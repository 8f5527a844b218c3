"""Sessions and runs as folders: self-contained, and readable without the data."""
