"""Counting each request against a share of the threads, and naming its owner to the database.

Until a request is authenticated, whatever credentials it shows stand for its user. So a burst with
one token waits behind itself from its first query, and is refused without any.
"""

from collections.abc import Callable
from functools import partial

from flask import Flask, g, request

from portal.base.database import release
from portal.base.errors import RateLimited
from portal.base.shares import NOBODY, Owner, current_owner, request_slots

_CREDENTIALS = ("HTTP_AUTHORIZATION", "HTTP_X_PORTAL_USER", "HTTP_COOKIE", "REMOTE_ADDR")


def install(app: Flask) -> None:
    app.before_request(_count_by_credentials)
    app.teardown_request(_end_request)


def _count_by_credentials() -> None:
    credentials = tuple(map(request.environ.get, _CREDENTIALS))
    _count_for(Owner("", str(hash(credentials))))


def count_for_user(tenant_id: str, user_id: str) -> None:
    """Call it once the request is authenticated. Only the first call can raise `RateLimited`."""
    if (owner := g.get("slot_owner")) and not owner.tenant_id:
        request_slots.give_back(g.pop("slot_owner"))
        release()  # The connection was not taken from the tenant's share.
        _count_for(Owner(tenant_id, user_id))


def _count_for(owner: Owner) -> None:
    if not request_slots.take(owner):
        raise RateLimited("You or your organization have too many requests open at once.", 1)
    g.slot_owner = owner
    current_owner.set(owner)


def keep_slot() -> Callable[[], None]:
    """For a response that outlasts Flask's request. Returns the function that ends the slot."""
    return partial(request_slots.give_back, g.pop("slot_owner"))


def _end_request(_: BaseException | None) -> None:
    release()
    current_owner.set(NOBODY)
    if owner := g.pop("slot_owner", None):
        request_slots.give_back(owner)
