"""For load balancers and supervisors."""

import redis
from flask.typing import ResponseReturnValue

from portal.base import queue
from portal.base.database import UNAVAILABLE
from portal.models.people import Tenant
from portal.web.guards import Permission
from portal.web.pages.routing import page


@page("/healthz", Permission.PUBLIC)
def alive() -> ResponseReturnValue:
    return {"status": "ok"}


@page("/readyz", Permission.PUBLIC)
def ready() -> ResponseReturnValue:
    """200 once a call could run."""
    try:
        Tenant.select().exists()
        problem = None if queue.live_workers() else "No worker is running."
    except UNAVAILABLE:
        problem = "The database is unavailable."
    except redis.RedisError:
        problem = "Redis is unavailable."
    if problem:
        return {"error": {"code": "not_ready", "message": problem, "details": []}}, 503
    return {"status": "ready"}
