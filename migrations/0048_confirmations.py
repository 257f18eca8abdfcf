"""How a call's approver confirmed who they are, and single sign-ons that confirm a form."""

from typing import Any


def up(migrator: Any, db: Any) -> None:
    db.execute_sql('ALTER TABLE "call" ADD COLUMN confirmed_with TEXT')
    db.execute_sql("ALTER TABLE sso_attempt ADD COLUMN carried TEXT")
    double = db.get_context_options()["field_types"]["DOUBLE"]
    for column in ("begun_at", "authenticated_at"):
        db.execute_sql(f"ALTER TABLE sso_attempt ADD COLUMN {column} {double}")
