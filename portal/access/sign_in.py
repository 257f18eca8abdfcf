"""Reads for the pages that come before a session."""

from portal.base.prepared import Prepared, slot
from portal.models.people import User
from portal.models.sign_in import EndedSession, SsoProvider

_ENDED = Prepared(lambda: EndedSession.select(EndedSession.id).where(EndedSession.id == slot("id")))


def has_ended(session_id: str) -> bool:
    return bool(_ENDED.rows(id=session_id))


def has_administrator() -> bool:
    return bool(User.select().where(User.is_admin | User.is_host_admin).exists())


def offers_sso() -> bool:
    return bool(SsoProvider.select().where(SsoProvider.enabled).exists())
