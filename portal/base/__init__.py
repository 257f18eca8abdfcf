"""Settings, database, keys, queue and errors."""
