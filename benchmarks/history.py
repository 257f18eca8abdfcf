"""Filling a SQLite database with past calls, far quicker than making them."""

import sqlite3
import time
from contextlib import closing

YEAR = 365 * 24 * 3600


def add_past_calls(path, count):
    """Copies of the one stored call over the past year, each with 3 events and 3 audit rows.

    All go to that call's user and conversation, which is the worst case for the next call.
    """
    with closing(sqlite3.connect(path)) as db, db:
        (seq,) = db.execute("SELECT last_seq FROM conversation").fetchone()
        at = f"({time.time() - YEAR} + n * {YEAR / count * 0.99})"
        key = f"printf('%014x', {at} * 1000000) || lower(hex(randomblob(12)))"
        moments = {"created_at": at, "updated_at": at, "outcome_counted": "1"}
        _multiply(db, "call", count, id=key, seq=f"{seq} + 3 * n + 1", **moments)
        at, key = (text.replace("n *", "n / 3.0 *") for text in (at, key))
        _multiply(db, "call_event", 3 * count, seq=f"{seq} + n + 1")
        _multiply(db, "audit_entry", 3 * count, id=key, at=at)
        db.execute("UPDATE conversation SET last_seq = last_seq + ?", [3 * count])


def _multiply(db, table, count, **changed):
    columns = [row[1] for row in db.execute(f'PRAGMA table_info("{table}")')]
    values = ", ".join(changed.get(name, f'last."{name}"') for name in columns)
    db.execute(
        f"""WITH RECURSIVE
        numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT {count}),
        last AS MATERIALIZED (SELECT * FROM "{table}" ORDER BY rowid DESC LIMIT 1)
        INSERT INTO "{table}" SELECT {values} FROM last, numbers"""
    )
