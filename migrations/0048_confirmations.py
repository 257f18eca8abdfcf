"""How a call's approver confirmed who they are."""

from typing import Any


def up(migrator: Any, db: Any) -> None:
    db.execute_sql('ALTER TABLE "call" ADD COLUMN confirmed_with TEXT')
