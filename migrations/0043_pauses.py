"""An administrator's pause of a tenant or a connection, and the calls that it holds."""

from typing import Any


def up(migrator: Any, db: Any) -> None:
    db.execute_sql("ALTER TABLE tenant ADD COLUMN pause TEXT")
    db.execute_sql("ALTER TABLE connection ADD COLUMN pause TEXT")
    db.execute_sql('ALTER TABLE "call" ADD COLUMN pause_reason TEXT')
