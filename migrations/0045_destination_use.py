"""When each remembered destination was last used."""

from typing import Any


def up(migrator: Any, db: Any) -> None:
    double = db.get_context_options()["field_types"]["DOUBLE"]
    db.execute_sql(f"ALTER TABLE remembered_destination ADD COLUMN last_used_at {double}")
