"""The checks that decide whether a user may use a connection or a tool.

Each function yields its checks lazily. Enforcement stops at the first that fails (`refusal`); the
"explain access" page lists them all.
"""

import logging
from collections.abc import Iterable, Iterator

from portal.access.actor import Actor
from portal.access.sharing.governed_endpoints import GOVERNED, governing_ids
from portal.base.host_hooks import hooks
from portal.hooks import Context, Operation
from portal.logic.connections.spec import HOST_MODES, USER_MODES
from portal.logic.connections.states import ConnectionStatus
from portal.logic.people.access_checks import Check, audience_checks, check, personal_checks
from portal.logic.tools.selection import needs, selects
from portal.models.connections import Connection, Tool, UserConnection

log = logging.getLogger(__name__)
NEEDS_OWN_CREDENTIALS = "It needs each user's own credentials, and a service account has none."
_OUTSIDE_TOKEN = Check("token", False, "It is not one of the token's tools.")


def refusal(checks: Iterable[Check]) -> Check | None:
    """The first check that fails, or None. Later checks and their hooks do not run."""
    return next((each for each in checks if not each.passed), None)


def connection_checks(
    actor: Actor, connection: Connection, operation: Operation, tool: str | None = None
) -> Iterator[Check]:
    tenant, spec = actor.tenant, connection.spec
    yield check("tenant", not tenant.suspended, "The tenant is active.", "The tenant is suspended.")
    yield check("mcp", tenant.mcp_enabled, "MCP is on.", "MCP is switched off for this tenant.")
    yield check(
        "user", not actor.user.disabled, "The account is active.", "The account is disabled."
    )
    if connection.tenant_id != tenant.id or connection.owner_id not in (None, actor.user.id):
        yield Check("owner", False, "The connection belongs to someone else.")
    elif connection.suspended:
        yield Check(
            "source", False, "The file or hook that defines it is unavailable.", answered=False
        )
    elif connection.shared:
        yield from audience_checks(spec, actor)
    else:
        yield from personal_endpoint_checks(actor, spec.endpoint)
    if actor.user.is_service and spec.mode in USER_MODES:
        yield Check("credentials", False, NEEDS_OWN_CREDENTIALS)
    if actor.tools is not None and not needs(actor.tools, spec):
        yield _OUTSIDE_TOKEN
    if authorize := hooks().authorize:
        context = context_of(actor, connection, tool)
        try:
            allowed = authorize(context, operation) is True
        except Exception:
            yield _hook_failure("hook", "authorize")
        else:
            yield check("hook", allowed, "The host's hook allows it.", "The host's hook denies it.")
    elif spec.mode in HOST_MODES and not (spec.allowed_users or spec.audiences):
        # The connection was saved while an authorize hook restricted it, and that hook has been
        # removed.
        yield Check("hook", False, "The host's secret has no audience and no authorize hook.")


def personal_endpoint_checks(actor: Actor, url: str) -> Iterator[Check]:
    tenant = actor.tenant
    yield from personal_checks(
        tenant.personal_connections, tenant.personal_hosts, tenant.blocked_hosts, url
    )
    if ids := governing_ids(tenant, url):
        shared = Connection.select().where(Connection.id.in_(ids)).order_by(Connection.slug)
        usable = (c for c in list(shared) if not refusal(connection_checks(actor, c, "list")))
        reason = "An administrator manages this server, so personal connections cannot use it."
        advice = next(
            (f"Use the shared connection {each.spec.name}." for each in usable),
            "Ask an administrator for access.",
        )
        yield Check(GOVERNED, False, f"{reason} {advice}", code=GOVERNED)


def enabled_check(user_connection: UserConnection) -> Check:
    return check(
        "enabled",
        user_connection.status != ConnectionStatus.DISABLED,
        "The user has not disabled the connection.",
        "The user has disabled the connection.",
    )


def tool_checks(actor: Actor, user_connection: UserConnection, tool: Tool) -> Iterator[Check]:
    connection = user_connection.connection
    yield from connection_checks(actor, connection, "call", tool.remote_name)
    if actor.tools is not None and not selects(actor.tools, connection.spec, tool.name):
        yield _OUTSIDE_TOKEN
    yield enabled_check(user_connection)
    yield check(
        "exposed",
        connection.spec.exposes(tool.remote_name),
        "The tool is allowed and not denied.",
        "The connection does not expose this tool.",
    )
    yield check("usable", not tool.withheld, "Its definition is usable.", tool.withheld or "")


def reauthorize_checks(actor: Actor, connection: Connection, tool: str | None) -> Iterator[Check]:
    """Ask the host's `reauthorize` hook whether the account is still valid.

    Workers run this before the other checks, because it removes from `actor` any role that the hook
    does not confirm.
    """
    if (reauthorize := hooks().reauthorize) is None:
        return
    context = context_of(actor, connection, tool)
    try:
        current = reauthorize(context)
    except Exception:
        yield _hook_failure("reauthorize", "reauthorize")
        return
    if isinstance(current, Context):
        actor.roles &= frozenset(current.roles)
    yield check(
        "reauthorize",
        isinstance(current, Context),
        "The host still vouches for the account.",
        "The host no longer vouches for the account.",
    )


def context_of(actor: Actor, connection: Connection, tool: str | None) -> Context:
    slug, shared = connection.slug, connection.shared
    return Context(actor.tenant.slug, actor.email, actor.roles, slug, shared, tool)


def _hook_failure(rule: str, hook: str) -> Check:
    log.exception("The %s hook raised, so access is blocked until it answers.", hook)
    return Check(rule, False, f"The host's {hook} hook failed. Try again later.", answered=False)
