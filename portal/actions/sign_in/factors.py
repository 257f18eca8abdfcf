"""Adding, removing and resetting second factors. Each change is audited, and mailed to its owner.

Adding a first factor, or removing one, ends the person's other sessions. It updates
`user.session_epoch`, for keeping the current one.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from portal.access.actor import Actor, Principal
from portal.access.notifications.channels import mail_is_set_up
from portal.access.sign_in.factors import (
    APP,
    PASSKEY,
    RECOVERY_CODE,
    factors_of,
    has_factor,
    passkey_host,
    passkey_ids,
    passkey_origin,
)
from portal.access.sign_in.policy import requires_factor
from portal.actions.notifications import outbox
from portal.actions.people.authorization import audit_user, lock_people, user_admin_transaction
from portal.actions.sign_in import proofs
from portal.actions.sign_in.passwords import end_sessions, lock_session
from portal.base.database import transaction
from portal.base.errors import Conflict, found
from portal.base.ids import new_id
from portal.base.settings import settings
from portal.logic.json_schemas import invalid_field
from portal.logic.notifications.mail import FACTORS_EVENT, factors_message
from portal.logic.people.validation import valid_name
from portal.logic.sign_in import codes, passkeys
from portal.models.people import User
from portal.models.sign_in import Factor

PAGE = "/account/factors"
MAX_PASSKEYS = 20
RECOVERY_CODES = 10
_NEW_PASSKEY = "new passkey"


def new_passkey_options(actor: Actor) -> str | None:
    if not (host := passkey_host()):
        return None
    challenge = proofs.new_challenge(actor.user_id, _NEW_PASSKEY)
    ids = passkey_ids(actor.user)
    return passkeys.creation_options(host, challenge, actor.user_id, account_name(actor), ids)


def account_name(actor: Actor) -> str:
    """What a device calls the account. One address may have an account in several tenants."""
    return f"{actor.email} ({actor.tenant.slug})"


def add_passkey(actor: Actor, name: str, sent: str) -> list[str]:
    """Return new recovery codes, if this is their first factor."""
    name, answer = valid_name(name, blank=True), passkeys.read_answer(sent, is_new=True)
    public_key, counter = passkeys.verify_new(answer, passkey_host(), passkey_origin())
    proofs.use_challenge(answer.challenge, actor.user_id, _NEW_PASSKEY)
    with _own_change(actor):
        if Factor.get_or_none(identifier=answer.credential_id):
            raise Conflict("That passkey is already in use.", "invalid_state")
        if len(passkey_ids(actor.user)) >= MAX_PASSKEYS:
            raise Conflict(f"You have {MAX_PASSKEYS} passkeys. Remove one first.", "invalid_state")
        columns = {"identifier": answer.credential_id, "public_key": public_key, "counter": counter}
        return _add(actor, PASSKEY, name=name, **columns)


def add_app(actor: Actor, secret: str, code: str) -> list[str]:
    """Like `add_passkey`. It replaces an earlier app, since each would make guessing easier."""
    if not (step := codes.step_of(secret, code, time.time())):
        raise invalid_field("code", "That is not the current code for the key on this page.")
    with _own_change(actor):
        earlier, row_id = factors_of(actor.user, APP), new_id()
        sealed = Factor.secret.seal(row_id, secret)
        recovery_codes = _add(actor, APP, id=row_id, secret=sealed, counter=step)
        for app in earlier:
            remove(actor, app.id)
        return recovery_codes


def _add(actor: Actor, kind: str, **columns: object) -> list[str]:
    user, is_first = actor.user, not has_factor(actor.user)
    Factor.create(tenant=user.tenant_id, user=user.id, kind=kind, **columns)
    _report(actor, user, "user.factor_added", f"A new {kind} was added.", kind=kind)
    if not is_first:
        return []
    _end_other_sessions(user)
    return _store_recovery_codes(user)


def remove(actor: Actor, factor_id: str) -> Factor:
    user = actor.user
    with _own_change(actor) as current:
        factor = found({each.id: each for each in factors_of(user)}.get(factor_id), "factor")
        factor.delete_instance()
        if not has_factor(user):
            if requires_factor(current):
                raise Conflict("You need a second factor. Add another first.", "invalid_state")
            Factor.delete().where(Factor.user == user.id).execute()
        _end_other_sessions(user)
        change = f"An earlier {factor.kind} was removed."
        _report(actor, user, "user.factor_removed", change, kind=factor.kind)
    return factor


def replace_recovery_codes(actor: Actor) -> list[str]:
    with _own_change(actor):
        if not has_factor(actor.user):
            raise Conflict("Add a passkey or an authenticator app first.", "invalid_state")
        _report(actor, actor.user, "user.recovery_codes_replaced", "New recovery codes were made.")
        return _store_recovery_codes(actor.user)


def _store_recovery_codes(user: User) -> list[str]:
    made = [codes.new_recovery_code() for _ in range(RECOVERY_CODES)]
    Factor.delete().where(Factor.user == user.id, Factor.kind == RECOVERY_CODE).execute()
    for code in made:
        digest = codes.recovery_digest(user.id, code)
        Factor.create(tenant=user.tenant_id, user=user.id, kind=RECOVERY_CODE, identifier=digest)
    return made


def reset(by: Principal, user: User) -> None:
    """For someone who has lost their factors. Whoever found the device is signed out."""
    if by.user_id == user.id:
        raise Conflict("Change your own factors on the Account page.", "own_account")
    with user_admin_transaction(by, user) as user:
        if not Factor.delete().where(Factor.user == user.id).execute():
            raise Conflict(f"{user.email} has no second factor.", "invalid_state")
        end_sessions(user)
        _report(by, user, "user.factors_reset", "An administrator removed all of them.")


@contextmanager
def _own_change(actor: Actor) -> Iterator[Actor]:
    """Yields the reloaded actor. Of two browsers that each add a first factor, one is refused."""
    with transaction():
        lock_people(actor.tenant.id)
        yield lock_session(actor)


def _end_other_sessions(user: User) -> None:
    """Unlike `end_sessions`, this leaves their assistants connected."""
    User.update(session_epoch=User.session_epoch + 1).where(User.id == user.id).execute()
    user.session_epoch += 1


def _report(by: Principal, user: User, action: str, change: str, **details: str) -> None:
    audit_user(by, user, action, "ok", **details)
    if mail_is_set_up():
        message = factors_message(user.email, user.tenant.name, change, settings().base_url + PAGE)
        outbox.add_mail(user, FACTORS_EVENT, outbox.personal(message))
