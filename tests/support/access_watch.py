"""Fails a test in which a commit changes what permission rests on, but no access version."""

import re

import pytest

from portal.base.database import backends

DELETES_ACCESS = re.compile(
    r'DELETE FROM "(account|api_token|assistant|audience(_member)?|connection|(user_)?role)" WHERE'
)
COLUMNS = {
    "account": "disabled, email",
    "assistant": "selection",
    "connection": "document, suspended, pause",
    "tenant": "suspended, mcp_enabled, assistants_enabled, personal_connections, personal_hosts, "
    "blocked_hosts, pause",
}


def _version_raised():
    """Marks a transaction, as one of its callbacks."""


@pytest.fixture
def access_watch(monkeypatch):
    """The statements that were committed without the step. There must be none at the end."""
    skipped, execute = [], backends._Database.execute_sql

    def updated_columns(db, sql):
        table = sql.split('"')[1] if sql.startswith('UPDATE "') else None
        if table in COLUMNS:
            return execute(db, f"SELECT {COLUMNS[table]} FROM {table} ORDER BY id").fetchall()
        return None

    def watch(db, sql, params=None):
        if (callbacks := backends.pending.callbacks) is None:
            return execute(db, sql, params)
        before, cursor = updated_columns(db, sql), execute(db, sql, params)
        if 'INSERT INTO "access_counter"' in sql:
            callbacks.append(_version_raised)
        elif (DELETES_ACCESS.match(sql) and cursor.rowcount) or before != updated_columns(db, sql):
            callbacks.append(lambda: _version_raised in callbacks or skipped.append(sql))
        return cursor

    monkeypatch.setattr(backends._Database, "execute_sql", watch)
    yield skipped
    assert skipped == []
