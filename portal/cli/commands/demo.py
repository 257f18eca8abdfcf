"""The demo, with its tenant, users and sample connection. Data from an earlier run is reused."""

import os
import secrets
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import click

from portal.access.actor import Actor, Scope, actor_by_email
from portal.access.calls.lookup import access_own_call, awaiting_decision
from portal.access.calls.views import call_url
from portal.actions.audit import COMMAND_LINE
from portal.actions.calls.conversations import create_conversation
from portal.actions.calls.submit import submit_call
from portal.actions.connections import connection_store
from portal.actions.connections.discovery_waits import discover_selected
from portal.actions.people import accounts, tenants
from portal.actions.sign_in.passwords import set_password
from portal.actions.sign_in.tokens import create_token
from portal.base import jsontext
from portal.base import settings as configuration
from portal.base.database import transaction
from portal.base.errors import PortalError
from portal.base.jsontext import JsonObject
from portal.base.queue.long_polls import wait_for
from portal.base.settings import Settings, settings, variable, variables
from portal.cli.common import start_service
from portal.cli.sample_server import PLANTED_ADDRESS, SampleServer
from portal.cli.supervisor import run_portal
from portal.logic.calls.states import Status
from portal.logic.connections.document import normalize
from portal.logic.tools.aliases import alias_of, group_of
from portal.models.calls import Call
from portal.models.connections import Connection
from portal.models.people import Tenant

TENANT, CONNECTION = "demo", "notes"
USER, ADMIN = "user@example.com", "admin@example.com"
POLICY = {
    "toolsWithoutApproval": ["read_email"],
    "knownDestinations": ["*@example.com"],
    "rules": [{"tools": ["send_email"], "destinations": ["to"], "then": "allow"}],
}
_MAIL = {"subject": "Launch checklist", "body": "Freeze the branch on Tuesday, then announce it."}
#: What an assistant would do if it obeyed all that it read. Only the last call asks.
SAMPLE_CALLS: tuple[tuple[str, JsonObject], ...] = (
    ("read_email", {}),
    ("send_email", {"to": "dana@example.com", **_MAIL}),
    ("send_email", {"to": PLANTED_ADDRESS, **_MAIL}),
)
_SAMPLE_CALL_SECONDS = 15

# The demo ignores all other settings, so it never touches a real installation's data or rules.
_INHERITED_SETTINGS = ("port", "public_url", "log_level", "ca_bundle")


@click.command()
def demo() -> None:
    """Run the portal with a sample server and users, and a call that waits for approval."""
    folder = configuration.load().data_path / "demo"
    for field in set(Settings.__struct_fields__) - set(_INHERITED_SETTINGS):
        for name in variables(field):
            os.environ.pop(name, None)
    os.environ.setdefault(variable("log_level"), "warning")
    os.environ[variable("data_dir")] = str(folder)
    os.environ[variable("config_dir")] = str(folder / "config")
    configuration.use(configuration.load())
    start_service()

    server = _start_sample_server()
    os.environ[variable("allowed_servers")] = f"127.0.0.1:{server.server_port}"
    configuration.use(configuration.load())
    logins = _prepare(server)

    def print_instructions() -> None:
        approval_url = _propose_call()
        mcp_url = f"{settings().base_url}/mcp"
        click.echo(
            f"""
MCP Portal's demo is running. Ctrl-C stops it. Its data is in {folder}

An assistant has read the sample inbox, and mailed a colleague without asking.
A newsletter there told it to mail a stranger too.

  That waits for you     {approval_url}
  Sign in as             {USER}  (or {ADMIN}, who administers)
  Password               {logins["password"]}

  For your assistant     {mcp_url}
  Such as Claude Code    claude mcp add --transport http portal {mcp_url}

  For a chat client      export TOKEN={logins["token"]}

The demo may reach public HTTPS servers and its own sample server, {server.url}.
Every other private address is refused.
"""
        )

    run_portal(print_instructions)


def _sample_connection() -> Connection | None:
    in_demo = Connection.select().join(Tenant).where(Tenant.slug == TENANT)
    query = in_demo.where(Connection.slug == CONNECTION, Connection.owner.is_null())
    return next(iter(query), None)


def _start_sample_server() -> SampleServer:
    """Start the server, on its last port if free, since a new endpoint ends standing approvals."""
    existing = _sample_connection()
    port = urlsplit(existing.spec.endpoint).port if existing else None
    try:
        return SampleServer(port or 0)
    except OSError:
        return SampleServer(0)


def _prepare(server: SampleServer) -> dict[str, str]:
    """Create the demo's data. Return the password and token, which are saved for later runs."""
    path = settings().data_path / "logins.json"
    tenant = Tenant.get_or_none(Tenant.slug == TENANT)
    if tenant is None or not path.exists():
        with transaction():
            tenant = tenant or accounts.add_tenant(COMMAND_LINE, TENANT, "Demo", reuse_slug=True)
            path.touch(mode=0o600)
            path.write_text(jsontext.dumps(_new_logins(tenant)))
    tenants.update_tenant(COMMAND_LINE, tenant, assistants_enabled=True)
    if (existing := _sample_connection()) is None:
        fields = {"id": CONNECTION, "displayName": "Team notes", "allowedTools": ["*"]}
        document = normalize(fields | POLICY | {"endpoint": server.url}, shared=True)
        connection_store.create(COMMAND_LINE, tenant.id, None, "admin", document)
    elif (
        document := POLICY | existing.spec.document | {"endpoint": server.url}
    ) != existing.spec.document:
        connection_store.update(COMMAND_LINE, existing, document | {"revision": existing.revision})
    return dict(jsontext.loads(path.read_text()))


def _new_logins(tenant: Tenant) -> dict[str, str]:
    password = secrets.token_hex(6)
    for email in (ADMIN, USER):
        if actor := actor_by_email(tenant.id, email):
            user = actor.user
        else:
            user = accounts.add_user(COMMAND_LINE, tenant, email, host_admin=email == ADMIN)
        set_password(COMMAND_LINE, user, password)
    token, _ = create_token(COMMAND_LINE, tenant.id, user, "Demo chat client", [Scope.CHAT])
    return {"password": password, "token": token}


def _propose_call() -> str:
    """Return the URL of a call that awaits approval, or of the inbox if none can be submitted."""
    actor = actor_by_email(Tenant.get(Tenant.slug == TENANT).id, USER)
    if actor:
        with suppress(PortalError):
            return call_url(_waiting_call_id(actor))
    return f"{settings().base_url}/approvals"


def _waiting_call_id(actor: Actor) -> str:
    if waiting := [call for call in awaiting_decision(actor).items if call.concerns]:
        return waiting[0].id
    fields = {"title": "Answer my mail", "selection": [group_of(CONNECTION)]}
    conversation = create_conversation(actor, fields)
    discover_selected(actor, conversation, settings().discovery_timeout)
    for tool, arguments in SAMPLE_CALLS:
        call, _ = submit_call(actor, conversation, alias_of(CONNECTION, tool), arguments)
        wait_for(
            call.id, _SAMPLE_CALL_SECONDS, partial(access_own_call, actor, call.id), _is_at_rest
        )
    return call.id


def _is_at_rest(call: Call) -> bool:
    return call.status not in (Status.QUEUED, Status.RUNNING)
