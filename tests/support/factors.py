"""Second factors for tests: an authenticator app, a passkey in software, and Chromium's."""

import base64
import hashlib
import hmac
import html
import json
import re
import secrets
import time

import cbor2
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from webauthn.helpers import bytes_to_base64url as encode

from portal.access.sign_in.factors import APP, PASSKEY, RECOVERY_CODE
from portal.base.database import transaction
from portal.base.ids import new_id
from portal.base.settings import settings
from portal.logic.sign_in import codes
from portal.models.sign_in import Factor

PRESENT, VERIFIED, ATTESTED = 0x01, 0x04, 0x40


def use_localhost(site):
    """Give the portal a name, since an IP address has no passkeys. Returns its URL."""
    site.configure(public_url=site.url.replace("127.0.0.1", "localhost"))
    return site.url


def code_at(secret, seconds):
    """RFC 6238, without the library that the portal uses."""
    digest = hmac.digest(base64.b32decode(secret), int(seconds // 30).to_bytes(8), "sha1")
    start = digest[-1] & 15
    return f"{(int.from_bytes(digest[start : start + 4]) & 0x7FFFFFFF) % 10**6:06}"


class App:
    def __init__(self, secret, user):
        self.secret, self.user = secret, user

    def code(self):
        """A code that works now, as if half a minute had passed since the last."""
        with transaction():
            Factor.update(counter=0).where(
                Factor.user == self.user.id, Factor.kind == APP
            ).execute()
        return code_at(self.secret, time.time())

    def wrong_code(self):
        near = {code_at(self.secret, time.time() + 30 * step) for step in range(-2, 3)}
        return next(code for digit in "012345" if (code := digit * 6) not in near)


class Passkey:
    """Like a synced passkey, its counter stays 0 unless a test gives one."""

    def __init__(self):
        self.id, self.key = secrets.token_bytes(16), ec.generate_private_key(ec.SECP256R1())

    @property
    def public_key(self):
        point = self.key.public_key().public_numbers()
        return cbor2.dumps({1: 2, 3: -7, -1: 1, -2: point.x.to_bytes(32), -3: point.y.to_bytes(32)})

    def answer(self, asked, flags=PRESENT | VERIFIED, origin=None, counter=0):
        """The form field that answers a reply's passkey button, or options in JSON."""
        if not isinstance(asked, str):
            asked = html.unescape(re.search(r'data-passkey="([^"]+)"', asked.text)[1])
        options = json.loads(asked)
        is_new = "user" in options
        client = {
            "type": "webauthn.create" if is_new else "webauthn.get",
            "challenge": options["challenge"],
            "origin": origin or settings().base_url,
        }
        response = {"clientDataJSON": json.dumps(client).encode()}
        host = options["rp"]["id"] if is_new else options["rpId"]
        data = hashlib.sha256(host.encode()).digest()
        data += bytes([flags | ATTESTED * is_new]) + counter.to_bytes(4)
        if is_new:
            data += bytes(16) + len(self.id).to_bytes(2) + self.id + self.public_key
            attestation = {"fmt": "none", "attStmt": {}, "authData": data}
            response["attestationObject"] = cbor2.dumps(attestation)
        else:
            signed = data + hashlib.sha256(response["clientDataJSON"]).digest()
            response["authenticatorData"] = data
            response["signature"] = self.key.sign(signed, ec.ECDSA(hashes.SHA256()))
        credential = {"id": encode(self.id), "rawId": encode(self.id), "type": "public-key"}
        encoded = {name: encode(value) for name, value in response.items()}
        return {"passkey": json.dumps(credential | {"response": encoded})}


def _add(person, kind, **columns):
    with transaction():
        Factor.create(tenant=person.user.tenant_id, user=person.user.id, kind=kind, **columns)


def add_app(person):
    row_id, secret = new_id(), codes.new_app_secret()
    _add(person, APP, id=row_id, secret=Factor.secret.seal(row_id, secret))
    return App(secret, person.user)


def add_passkey(person):
    key = Passkey()
    _add(
        person, PASSKEY, name="Laptop", identifier=encode(key.id), public_key=encode(key.public_key)
    )
    return key


def add_recovery_codes(person):
    made = [codes.new_recovery_code() for _ in range(2)]
    for code in made:
        _add(person, RECOVERY_CODE, identifier=codes.recovery_digest(person.user.id, code))
    return made


def virtual_authenticator(page, passkey=None):
    """Give a Chromium page a device, which may hold `passkey`. Returns a function that loses it."""
    devtools = page.context.new_cdp_session(page)
    devtools.send("WebAuthn.enable")
    abilities = dict.fromkeys(("hasResidentKey", "hasUserVerification", "isUserVerified"), True)
    options = {"protocol": "ctap2", "transport": "internal", **abilities}
    device = devtools.send("WebAuthn.addVirtualAuthenticator", {"options": options})
    if passkey:
        private_key = passkey.key.private_bytes(
            serialization.Encoding.DER,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        credential = {
            "credentialId": base64.b64encode(passkey.id).decode(),
            "privateKey": base64.b64encode(private_key).decode(),
            "isResidentCredential": False,
            "rpId": "localhost",
            "signCount": 0,
        }
        devtools.send("WebAuthn.addCredential", device | {"credential": credential})
    return lambda: devtools.send("WebAuthn.clearCredentials", device)


def app_key(page):
    """The key that a page offers for a new authenticator app."""
    return re.search(r"data-app-key>([A-Z2-7]+)<", page)[1]
