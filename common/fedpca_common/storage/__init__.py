"""State that survives a crash: SQLite with parcels, and files that appear whole."""
