"""Asking for a passkey or a code, and checking it. Each works once."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass

from itsdangerous import BadSignature, TimestampSigner

from portal.access.actor import Actor
from portal.access.sign_in.factors import (
    APP,
    PASSKEY,
    RECOVERY_CODE,
    factors_of,
    passkey_host,
    passkey_ids,
    passkey_origin,
)
from portal.actions import rate_limits
from portal.actions.people.authorization import audit_user
from portal.base.crypto import keys
from portal.base.database import database, transaction
from portal.base.errors import Invalid, RateLimited
from portal.base.settings import DAY
from portal.logic.json_schemas import invalid_field
from portal.logic.sign_in import codes, passkeys
from portal.models.people import User
from portal.models.sign_in import Factor

CHALLENGE_SECONDS = 15 * 60
# Wrong answers allowed in one window, and in a day. A guess at an app's code is right 3 times in a
# million. Each kind is counted apart, so that guesses at codes never lock out a passkey.
FAILURES = 5
FAILURES_IN_A_DAY = 20


@dataclass(frozen=True)
class Prompt:
    """What the `proof` macro offers."""

    passkey_options: str | None
    has_app: bool


def prompt(user: User, purpose: str) -> Prompt | None:
    """None if the user has no factor. A passkey's answer proves only this `purpose`."""
    ids, has_app = passkey_ids(user), bool(factors_of(user, APP))
    if ids and (host := passkey_host()):
        return Prompt(passkeys.request_options(host, new_challenge(user.id, purpose), ids), has_app)
    return Prompt(None, has_app) if ids or has_app else None


def _signer(user_id: str, purpose: str) -> TimestampSigner:
    return TimestampSigner(keys.signing_keys("passkeys")[::-1], salt=f"{user_id} {purpose}")


def new_challenge(user_id: str, purpose: str) -> bytes:
    """It is signed and not stored, so that showing a page writes nothing."""
    return _signer(user_id, purpose).sign(secrets.token_urlsafe(16))


def use_challenge(challenge: bytes, user_id: str, purpose: str) -> None:
    try:
        nonce = _signer(user_id, purpose).unsign(challenge, CHALLENGE_SECONDS)
        rate_limits.count_attempt({f"challenge {nonce.hex()}": 1}, 2 * CHALLENGE_SECONDS)
    except (BadSignature, RateLimited):
        raise Invalid("That page was out of date. Use your passkey again.") from None


def prove(actor: Actor, purpose: str, fields: Mapping[str, str], client_ip: str | None) -> str:
    """Check the `passkey` or `code` that the `proof` macro sent, and return its kind of factor."""
    if database.obj.in_transaction():
        raise RuntimeError("A rollback would take back the count of a wrong guess.")
    user, passkey, code = actor.user, fields.get("passkey"), codes.normalize(fields.get("code", ""))
    if not (passkey or code):
        raise invalid_field("code", "Enter a code.")
    kind = PASSKEY if passkey else APP if len(code) <= codes.DIGITS else RECOVERY_CODE
    # A factor that replaces a lost one starts with no failures.
    name = " ".join([kind, user.id, *(factor.id for factor in factors_of(user))])
    in_window, in_day = {name: FAILURES}, {f"day of {name}": FAILURES_IN_A_DAY}
    rate_limits.count_attempt(in_window)
    rate_limits.count_attempt(in_day, DAY)
    try:
        if passkey:
            answer = passkeys.read_answer(passkey)
            use_challenge(answer.challenge, user.id, purpose)
            use_passkey(user, answer)
        elif kind == APP:
            _use_app_code(user, code)
        else:
            _use_recovery_code(actor, code)
    except Invalid:
        with transaction():
            audit_user(actor, user, "user.factor_refused", "denied", kind=kind, address=client_ip)
        raise
    rate_limits.refund_attempt(in_window | in_day)
    return kind


def _advance(factor: Factor, counter: int) -> bool:
    """Of two requests with the same counter, only one succeeds. Synced passkeys always send 0."""
    is_new = Factor.counter < counter if counter else Factor.counter == 0
    change = Factor.update(counter=counter, last_used_at=time.time())
    with transaction():
        return bool(change.where(Factor.id == factor.id, is_new).execute())


def use_passkey(user: User, answer: passkeys.Answer) -> None:
    """The caller checks the challenge."""
    key = Factor.get_or_none(user=user.id, kind=PASSKEY, identifier=answer.credential_id)
    host, origin = passkey_host(), passkey_origin()
    if not (
        key and _advance(key, passkeys.verify(answer, host, origin, key.public_key, key.counter))
    ):
        raise passkeys.refusal()


def _use_app_code(user: User, code: str) -> None:
    for app in factors_of(user, APP):
        if step := codes.step_of(Factor.secret.unseal(app.id, app.secret), code, time.time()):
            if _advance(app, step):
                return
            raise invalid_field("code", "That code was already used. Wait for the next one.")
    raise invalid_field("code", "That code is wrong. If it stays so, check your device's clock.")


def _use_recovery_code(actor: Actor, code: str) -> None:
    user, digest = actor.user, codes.recovery_digest(actor.user_id, code)
    with transaction():
        if not Factor.delete().where(Factor.user == user.id, Factor.identifier == digest).execute():
            raise invalid_field("code", "That recovery code is wrong, or was already used.")
        left = len(factors_of(user, RECOVERY_CODE))
        audit_user(actor, user, "user.recovery_code_used", left=left)
