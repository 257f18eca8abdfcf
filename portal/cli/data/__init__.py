"""Backing up, restoring and moving the data of a portal that runs on SQLite."""
