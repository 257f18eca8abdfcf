"""Service accounts, for agents that run unattended, and their tokens."""

from portal.access.actor import Actor, Scope
from portal.access.people.service_accounts import (
    ACCOUNT,
    TOKEN,
    access_account,
    account_view,
    accounts_of,
    token_view,
)
from portal.actions.people import accounts, service_accounts
from portal.actions.people.service_accounts import OVERLAP, TOKEN_LIFETIME
from portal.actions.sign_in.tokens import revoke_token
from portal.base.jsontext import JsonObject
from portal.logic.json_schemas import BOOLEAN, STRING, list_of, record, reply, text
from portal.logic.sign_in.lifetimes import DAY
from portal.web.api.people.users import EMAIL, NAME, ROLES
from portal.web.api.routing import Section

api = Section("admin.service_accounts", Scope.ADMIN)

PATH = "/admin/service-accounts"
ITEM_PATH = f"{PATH}/<account_id>"
TOKEN_PATH = f"{ITEM_PATH}/tokens/<token_id>"
FIELDS = {"name": NAME, "owners": list_of(EMAIL, 100), "roles": ROLES}
LIFETIME = {"type": "integer", "minimum": 1, "maximum": 365 * DAY, "default": TOKEN_LIFETIME}
ISSUED = {201: reply(**TOKEN["properties"], token=STRING)}


@api.route("GET", PATH, replies={200: reply(serviceAccounts=list_of(ACCOUNT))})
def list_service_accounts(actor: Actor) -> JsonObject:
    """List the tenant's service accounts, by address."""
    return {"serviceAccounts": [account_view(each) for each in accounts_of(actor.tenant.id)]}


@api.route("POST", PATH, body=record(["name", "owners"], **FIELDS), replies={201: ACCOUNT})
def add_service_account(actor: Actor, body: JsonObject) -> JsonObject:
    """Add an account that cannot sign in. Its `owners`, given by address, decide its calls."""
    return account_view(service_accounts.add_account(actor, actor.tenant.id, **body))


@api.route("GET", ITEM_PATH, replies={200: ACCOUNT})
def get_service_account(actor: Actor, account_id: str) -> JsonObject:
    """Read a service account."""
    return account_view(access_account(actor.tenant.id, account_id))


@api.route("PATCH", ITEM_PATH, body=record(**FIELDS, disabled=BOOLEAN), replies={200: ACCOUNT})
def update_service_account(actor: Actor, account_id: str, body: JsonObject) -> JsonObject:
    """Change the given fields. One that lost its last owner needs `owners` and `disabled`."""
    service_accounts.update_account(actor, access_account(actor.tenant.id, account_id), **body)
    return account_view(access_account(actor.tenant.id, account_id))


@api.route("DELETE", ITEM_PATH, replies={204: None})
def delete_service_account(actor: Actor, account_id: str) -> None:
    """Delete a service account with its tokens, standing approvals and conversations."""
    accounts.delete_user(actor, access_account(actor.tenant.id, account_id))


@api.route(
    "POST",
    f"{ITEM_PATH}/tokens",
    body=record(
        ["tools"], tools=list_of(text(64, 1), 10_000), name=text(120, 1), expiresIn=LIFETIME
    ),
    replies=ISSUED,
)
def create_token(actor: Actor, account_id: str, body: JsonObject) -> JsonObject:
    """Issue a `chat` token, which is given only now. It sees only `tools`: groups and aliases."""
    account = access_account(actor.tenant.id, account_id)
    name, lifetime = body.get("name", account.name), body.get("expiresIn", TOKEN_LIFETIME)
    secret, token = service_accounts.issue_token(actor, account, name, body["tools"], lifetime)
    return token_view(token) | {"token": secret}


@api.route(
    "POST",
    f"{TOKEN_PATH}/replace",
    body=record(overlap=LIFETIME | {"minimum": 0, "default": OVERLAP}, expiresIn=LIFETIME),
    replies=ISSUED,
)
def replace_token(actor: Actor, account_id: str, token_id: str, body: JsonObject) -> JsonObject:
    """Issue a token with the same tools. The old one works for at most `overlap` more seconds."""
    account = access_account(actor.tenant.id, account_id)
    times = body.get("overlap", OVERLAP), body.get("expiresIn", TOKEN_LIFETIME)
    secret, token = service_accounts.replace_token(actor, account, token_id, *times)
    return token_view(token) | {"token": secret}


@api.route("DELETE", TOKEN_PATH, replies={204: None})
def delete_token(actor: Actor, account_id: str, token_id: str) -> None:
    """Revoke a token, at once. Its waiting calls fail."""
    revoke_token(actor, actor.tenant.id, access_account(actor.tenant.id, account_id).id, token_id)
