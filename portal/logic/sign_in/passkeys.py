"""WebAuthn's two ceremonies. Both require user verification, so a passkey alone can sign in."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import webauthn
from webauthn import helpers
from webauthn.helpers import structs

from portal.base.errors import Invalid

MAX_ANSWER = 20_000
MAX_ID_BYTES = 1023
_TIMEOUT_MS = 300_000
_VERIFIED = structs.UserVerificationRequirement.REQUIRED


@dataclass(frozen=True)
class Answer:
    """What the browser sent. Nothing in it has been verified."""

    text: str
    credential_id: str
    challenge: bytes


def refusal() -> Invalid:
    return Invalid("That passkey was not accepted. Try again, or use another way.")


@contextmanager
def _refusing() -> Iterator[None]:
    """For malformed input, the library also lets its decoders' many errors through."""
    try:
        yield
    except Exception as error:
        raise refusal() from error


def read_answer(text: str, is_new: bool = False) -> Answer:
    parse = (
        helpers.parse_registration_credential_json
        if is_new
        else helpers.parse_authentication_credential_json
    )
    with _refusing():
        credential = parse(text[:MAX_ANSWER])
        client_data = helpers.parse_client_data_json(credential.response.client_data_json)
    if len(credential.raw_id) > MAX_ID_BYTES:
        raise refusal()
    return Answer(text, helpers.bytes_to_base64url(credential.raw_id), client_data.challenge)


def _descriptors(ids: list[str]) -> list[structs.PublicKeyCredentialDescriptor]:
    return [structs.PublicKeyCredentialDescriptor(helpers.base64url_to_bytes(each)) for each in ids]


def request_options(host: str, challenge: bytes, credential_ids: list[str]) -> str:
    """With no ids, the browser offers every passkey that it has for the host."""
    options = webauthn.generate_authentication_options(
        rp_id=host,
        challenge=challenge,
        timeout=_TIMEOUT_MS,
        allow_credentials=_descriptors(credential_ids),
        user_verification=_VERIFIED,
    )
    return webauthn.options_to_json(options)


def creation_options(
    host: str, challenge: bytes, user_id: str, account: str, existing_ids: list[str]
) -> str:
    options = webauthn.generate_registration_options(
        rp_id=host,
        rp_name="MCP Portal",
        user_id=user_id.encode(),
        user_name=account,
        challenge=challenge,
        timeout=_TIMEOUT_MS,
        exclude_credentials=_descriptors(existing_ids),
        authenticator_selection=structs.AuthenticatorSelectionCriteria(
            resident_key=structs.ResidentKeyRequirement.PREFERRED, user_verification=_VERIFIED
        ),
    )
    return webauthn.options_to_json(options)


def verify_new(answer: Answer, host: str, origin: str) -> tuple[str, int]:
    """Return the public key and the signature counter. The caller checks the challenge."""
    with _refusing():
        verified = webauthn.verify_registration_response(
            credential=answer.text,
            expected_challenge=answer.challenge,
            expected_rp_id=host,
            expected_origin=origin,
            require_user_verification=True,
        )
    return helpers.bytes_to_base64url(verified.credential_public_key), verified.sign_count


def verify(answer: Answer, host: str, origin: str, public_key: str, counter: int) -> int:
    """Return the new signature counter. The caller checks the challenge."""
    with _refusing():
        return webauthn.verify_authentication_response(
            credential=answer.text,
            expected_challenge=answer.challenge,
            expected_rp_id=host,
            expected_origin=origin,
            credential_public_key=helpers.base64url_to_bytes(public_key),
            credential_current_sign_count=counter,
            require_user_verification=True,
        ).new_sign_count
