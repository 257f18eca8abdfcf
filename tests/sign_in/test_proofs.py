"""Checking a passkey or a code: each works once, and guesses are limited."""

import base64
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portal.actions.sign_in import proofs
from portal.base.database import transaction
from portal.base.errors import Invalid, RateLimited
from portal.logic.sign_in import codes, passkeys
from portal.models.sign_in import AttemptCount
from tests.support import factors
from tests.support.factors import add_app, add_passkey, add_recovery_codes, use_localhost
from tests.support.people import audited, race


@pytest.fixture(autouse=True)
def _named(site):
    use_localhost(site)


def prove(person, purpose="test", **fields):
    return proofs.prove(person.actor, purpose, fields, "127.0.0.1")


def options(person, purpose="test"):
    return proofs.prompt(person.user, purpose).passkey_options


def test_codes_match_the_rfc_and_allow_one_step_of_drift():
    secret = base64.b32encode(b"12345678901234567890").decode()
    found = [codes.step_of(secret, "081 804", 1111111109 + 30 * n) for n in range(-2, 3)]
    assert found == [None, 37037036, 37037036, 37037036, None]


@given(st.text())
def test_any_text_is_refused_cleanly(text):
    assert codes.step_of("A" * 32, f"x{text}", 1000) is None
    with pytest.raises(Invalid):
        passkeys.read_answer(text)


@pytest.mark.parametrize("kind", ["app", "recovery", "passkey"])
def test_a_proof_works_once_even_in_parallel(owner, kind):
    key = add_passkey(owner)
    fields = {
        "app": {"code": add_app(owner).code()},
        "recovery": {"code": f" {add_recovery_codes(owner)[0].upper()}\n"},
        "passkey": key.answer(options(owner)),
    }[kind]
    assert race(*[lambda: prove(owner, **fields)] * 4) == ["invalid_request"] * 3 + ["ok"]


def test_a_proof_is_only_its_owners(owner, teammate):
    key, app, recovery = add_passkey(owner), add_app(owner), add_recovery_codes(owner)
    add_passkey(teammate)
    for fields in ({"code": app.code()}, {"code": recovery[0]}, key.answer(options(teammate))):
        with pytest.raises(Invalid):
            prove(teammate, **fields)


@pytest.mark.parametrize("fault", ["purpose", "origin", "unverified", "old", "cloned", "forged"])
def test_a_passkeys_answer_is_refused(owner, monkeypatch, fault):
    key = add_passkey(owner)
    assert prove(owner, **key.answer(options(owner), counter=5)) == "passkey"
    if fault == "forged":
        key.key = factors.Passkey().key
    answer = key.answer(
        options(owner, "another" if fault == "purpose" else "test"),
        origin="https://localhost.example.com" if fault == "origin" else None,
        flags=factors.PRESENT | (0 if fault == "unverified" else factors.VERIFIED),
        counter=5 if fault == "cloned" else 6,
    )
    if fault == "old":
        monkeypatch.setattr(proofs, "CHALLENGE_SECONDS", -1)
    with pytest.raises(Invalid):
        prove(owner, **answer)
    assert audited("user.factor") == [(owner.email, "user.factor_refused", owner.email, "denied")]


def test_guesses_are_limited_in_parallel_and_over_a_day(owner):
    key, app, recovery = add_passkey(owner), add_app(owner), add_recovery_codes(owner)
    outcomes = []
    for _ in range(5):
        outcomes += race(*[lambda: prove(owner, code=app.wrong_code())] * 7)
        with transaction():
            AttemptCount.delete().where(AttemptCount.expires_at < time.time() + 3600).execute()
        assert outcomes.count("invalid_request") <= len(outcomes) // 7 * proofs.FAILURES
    assert outcomes.count("invalid_request") == proofs.FAILURES_IN_A_DAY
    with pytest.raises(RateLimited):
        prove(owner, code=app.code())
    assert prove(owner, code=recovery[0]) == "recovery code"
    assert prove(owner, **key.answer(options(owner))) == "passkey"


def test_right_codes_are_not_limited(owner):
    app = add_app(owner)
    assert {prove(owner, code=app.code()) for _ in range(7)} == {"authenticator app"}


def test_a_guess_cannot_be_rolled_back(owner):
    with pytest.raises(RuntimeError), transaction():
        prove(owner, code="123456")
