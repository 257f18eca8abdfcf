"""The rate limit of calls keeps one counter for each user, and no row for each call."""

from typing import Any


def up(migrator: Any, db: Any) -> None:
    db.execute_sql("DROP TABLE submission")
