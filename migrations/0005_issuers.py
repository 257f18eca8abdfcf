"""Who issued each one-time link, and who made each token."""

from typing import Any


def up(migrator: Any, db: Any) -> None:
    db.execute_sql(
        "ALTER TABLE password_link"
        " ADD COLUMN issuer_id TEXT REFERENCES account (id) ON DELETE CASCADE"
    )
    db.execute_sql("CREATE INDEX password_link_issuer_id ON password_link (issuer_id)")
    db.execute_sql("ALTER TABLE api_token ADD COLUMN created_by TEXT")
