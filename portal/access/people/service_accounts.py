"""Service accounts and their tokens, as the API and the pages show them."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from peewee import fn

from portal.access.actor import Actor
from portal.access.people.accounts import roles_by_user
from portal.access.people.ownerships import owners_of_account
from portal.access.permission import connection_checks, refusal
from portal.access.sharing.known_tools import offered_names
from portal.access.sharing.shared_connections import all_shared
from portal.access.sign_in.tokens import tokens_of
from portal.base.errors import found
from portal.base.jsontext import JsonObject
from portal.base.settings import DAY
from portal.logic.connections.spec import ConnectionSpec
from portal.logic.json_schemas import BOOLEAN, STRING, TIME, list_of, nullable, reply, view_of
from portal.logic.people.access_checks import Check
from portal.logic.tools.aliases import alias_of, group_of
from portal.models.people import ApiToken, User

TOKEN = reply(
    "ServiceAccountToken",
    id=STRING,
    name=STRING,
    hint=STRING,
    tools=list_of(STRING),
    createdBy=STRING,
    createdAt=TIME,
    expiresAt=TIME,
    lastUsedAt=nullable(TIME),
)
ACCOUNT = reply(
    "ServiceAccount",
    id=STRING,
    name=STRING,
    email=STRING | {"description": "Names it in audiences, `allowedUsers` and Explain access."},
    owners=list_of(STRING),
    roles=list_of(STRING),
    disabled=BOOLEAN,
    tokens=list_of(TOKEN),
    createdAt=TIME,
)


def access_account(tenant_id: str, account_id: str) -> User:
    account = User.get_or_none(tenant=tenant_id, id=account_id, is_service=True)
    return found(account, "service account")


def accounts_of(tenant_id: str) -> list[User]:
    return list(User.select().where(User.tenant == tenant_id, User.is_service).order_by(User.email))


@dataclass(frozen=True)
class Offer:
    """A shared connection, as a token's form offers it."""

    spec: ConnectionSpec
    group: str
    #: The server's names, by alias, of the exposed tools that anyone has seen.
    aliases: dict[str, str]
    obstacle: Check | None


def offered_tools(account: Actor) -> Iterator[Offer]:
    shared = all_shared(account.tenant.id)
    seen = offered_names([each.id for each in shared])
    for each in shared:
        aliases = {
            alias_of(each.slug, name): name
            for name in sorted(seen[each.id])
            if each.spec.exposes(name)
        }
        obstacle = refusal(connection_checks(account, each, "list"))
        yield Offer(each.spec, group_of(each.slug), aliases, obstacle)


def accounts_with_ending_tokens(tenant_id: str) -> list[User]:
    """The enabled ones with a token that is not replaced, and has expired or will in two weeks."""
    ending = ApiToken.select(ApiToken.user).where(ApiToken.tenant == tenant_id)
    ending = ending.group_by(ApiToken.user, ApiToken.name, ApiToken.selection)
    ids = ending.having(fn.MAX(ApiToken.expires_at) < time.time() + 14 * DAY)
    return list(User.select().where(User.id.in_(ids), User.is_service, ~User.disabled))


def token_view(token: ApiToken) -> JsonObject:
    return view_of(TOKEN, token, tools=token.selection)


def account_view(account: User) -> JsonObject:
    return view_of(
        ACCOUNT,
        account,
        owners=sorted(owners_of_account(account.id).values()),
        roles=list(roles_by_user([account.id])[account.id]),
        tokens=[token_view(token) for token in tokens_of(account.tenant_id, account.id)],
    )
