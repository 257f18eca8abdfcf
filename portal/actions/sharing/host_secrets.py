"""The tenant's secret store. A secret is saved for one destination, and is never shown again."""

import time
from collections.abc import Collection

from portal.access.actor import Actor
from portal.access.sharing.host_secrets import (
    SecretUse,
    affected_by_new_value,
    host_secret_location,
    secret_use,
    secret_uses,
)
from portal.actions import audit
from portal.actions.access_versions import raise_access_version
from portal.actions.connections.user_connections import update_status
from portal.actions.secrets import put_secret
from portal.base import jsontext
from portal.base.database import lock, transaction
from portal.base.errors import Conflict, Invalid, NotFound
from portal.base.jsontext import JsonObject
from portal.logic.connections.client_certificates import certificate_problem
from portal.logic.connections.document import FIELDS, MAX_SECRET_LENGTH, normalize, pasted_token
from portal.logic.connections.spec import HOST_MODES
from portal.logic.connections.states import FAILING, ConnectionStatus
from portal.logic.connections.url_keys import with_saved_keys
from portal.logic.json_schemas import Checker, choice, invalid, invalid_field, record, text
from portal.logic.people.validation import abbreviate_list
from portal.logic.sharing.host_secrets import CLIENT_CERTIFICATE, Destination, destination_of
from portal.models.connections import Connection, Secret, UserConnection
from portal.models.sharing import StoredSecret

NEW_SECRET = record(
    ["reference", "endpoint", "value"],
    reference=FIELDS["auth"]["properties"]["secretReference"],
    mode=choice([*HOST_MODES, CLIENT_CERTIFICATE]) | {"default": "host_secret"},
    endpoint=FIELDS["endpoint"],
    oauthIssuer=FIELDS["oauthIssuer"],
    value=text(MAX_SECRET_LENGTH, 1, writeOnly=True),
)
_NEW_SECRET = Checker(NEW_SECRET)


class SecretInUse(Conflict):
    """A new value would replace the one that other connections send."""

    code = "secret_in_use"

    def __init__(self, reference: str, slugs: list[str]) -> None:
        super().__init__(
            f"The secret {reference} is used by {abbreviate_list(slugs)}, which would send the new "
            "value too. Choose another name, or confirm with replaceSecret."
        )
        self.slugs = slugs


def clean_secret(mode: str, entered: str | None, field: str) -> str | None:
    """Normalize an entered secret; None if it is blank.

    A private key may have several lines, while a token must be valid in a header.
    """
    if mode not in ("client_credentials", CLIENT_CERTIFICATE):
        return pasted_token(entered, field)
    value = jsontext.clean_text(entered or "").replace("\r\n", "\n").strip()
    if value and mode == CLIENT_CERTIFICATE and (problem := certificate_problem(value)):
        raise invalid_field(field, problem)
    return value or None


def save_secret(
    actor: Actor, given: JsonObject, known_users: Collection[str] | None = None
) -> SecretUse:
    """Add a secret, or replace the one with this reference and destination."""
    _NEW_SECRET.check(given)
    mode = given.get("mode", "host_secret")
    # As part of a sample connection, the destination is normalized exactly as a real one's is.
    auth = {"mode": mode if mode in HOST_MODES else "host_secret", "secretReference": "any"}
    sample = {key: given.get(key) for key in ("endpoint", "oauthIssuer")}
    sample |= {"id": "any", "oauthClientId": "any", "auth": auth}
    try:
        document = normalize(sample, shared=True, has_authorize_hook=True)
    except Invalid as error:
        raise invalid(error.details) from None
    if not (value := clean_secret(mode, given["value"], "value")):
        raise invalid_field("value", "This cannot be blank.")
    endpoint = _unmasked(actor.tenant.id, given["reference"], document["endpoint"])
    destination = destination_of(document)._replace(mode=mode, endpoint=endpoint)
    return store_secret(actor, given["reference"], destination, value, known_users)


def _unmasked(tenant_id: str, reference: str, endpoint: str) -> str:
    """A masked endpoint stands for the one that this reference is used with, if only one fits."""
    fitting = {
        use.destination.endpoint
        for use in secret_uses(tenant_id)
        if (use.reference, use.destination.masked_endpoint) == (reference, endpoint)
    }
    return with_saved_keys(endpoint, fitting.pop() if len(fitting) == 1 else "")


def store_secret(
    actor: Actor,
    reference: str,
    destination: Destination,
    value: str,
    known_users: Collection[str] | None = None,
) -> SecretUse:
    """With `known_users`, raise `SecretInUse` if this changes any other connection's secret."""
    tenant_id = actor.tenant.id
    location = host_secret_location(tenant_id, reference, destination)
    with transaction():
        _lock_secrets(tenant_id)
        if known_users is not None:
            affected = affected_by_new_value(tenant_id, reference, destination, value)
            if others := [each.slug for each in affected if each.slug not in known_users]:
                raise SecretInUse(reference, others)
        put_secret(location, value)
        row: StoredSecret = StoredSecret.get_or_none(secret=location.id) or StoredSecret.create(
            tenant=tenant_id,
            secret=location.id,
            reference=reference,
            updated_by=actor.label,
            **destination._replace(endpoint=destination.masked_endpoint)._asdict(),
        )
        if row.endpoint != destination.endpoint:
            row.sealed_endpoint = StoredSecret.sealed_endpoint.seal(row.id, destination.endpoint)
        row.updated_by, row.updated_at = actor.label, time.time()
        row.save()
        use = secret_use(tenant_id, reference, destination)
        _record_change(actor, row, use.connections, "secret.saved")
    return use


def delete_secret(actor: Actor, secret_id: str) -> list[Connection]:
    """Returns the connections that used it."""
    with transaction():
        _lock_secrets(actor.tenant.id)
        for use in secret_uses(actor.tenant.id):
            if use.stored and use.stored.id == secret_id:
                _record_change(actor, use.stored, use.connections, "secret.deleted")
                Secret.delete().where(Secret.id == use.stored.secret_id).execute()
                return use.connections
        raise NotFound("There is no such secret.")


def _lock_secrets(tenant_id: str) -> None:
    # A change updates many users' rows, as a discovery may. Sharing its lock avoids a deadlock.
    lock(f"definitions {tenant_id}")


def _record_change(actor: Actor, row: StoredSecret, users: list[Connection], action: str) -> None:
    """Audit the change. The secret's users lose their errors and list tools again."""
    affected = UserConnection.connection.in_([connection.id for connection in users])
    UserConnection.update(fresh_until=0).where(affected).execute()
    failing = UserConnection.status.in_(FAILING)
    update_status(affected & failing, ConnectionStatus.DISCONNECTED)
    # A worker may have prepared a call with the old value.
    raise_access_version(row.tenant_id)
    slugs = [connection.slug for connection in users]
    audit.record(row.tenant_id, actor, action, row.reference, row.id, connections=slugs)
