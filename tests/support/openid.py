"""An OpenID provider on a loopback socket, made of authlib's server side.

So the client, the redirect URI, PKCE and the nonce are checked by code that is not ours.
"""

import json
import secrets
import threading
import time
from dataclasses import dataclass

import flask
import requests
from authlib.integrations.flask_oauth2 import AuthorizationServer
from authlib.oauth2.rfc6749 import AuthorizationCodeGrant, ClientMixin, OAuth2Error
from authlib.oauth2.rfc7636 import CodeChallenge
from authlib.oidc.core import AuthorizationCodeMixin, OpenIDCode, UserInfo
from joserfc.jwk import KeySet, RSAKey
from werkzeug.serving import make_server

FORM = """<link rel="icon" href="data:,">
<form method="post"><input name="sub" aria-label="Subject"><button>Allow</button></form>"""


@dataclass
class Client(ClientMixin):
    id: str
    secret: str
    callback: str

    def get_client_id(self):
        return self.id

    def get_allowed_scope(self, scope):
        return scope

    def check_redirect_uri(self, redirect_uri):
        return redirect_uri == self.callback

    def check_client_secret(self, client_secret):
        return client_secret == self.secret

    def check_endpoint_auth_method(self, method, endpoint):
        return method != "none"

    def check_response_type(self, response_type):
        return response_type == "code"

    def check_grant_type(self, grant_type):
        return grant_type == "authorization_code"


class Code(AuthorizationCodeMixin):
    def __init__(self, value, asked, user):
        self.value, self.asked, self.user = value, asked, user
        self.code_challenge = asked["code_challenge"]
        self.code_challenge_method = asked["code_challenge_method"]

    def get_redirect_uri(self):
        return self.asked["redirect_uri"]

    def get_scope(self):
        return self.asked["scope"]

    def get_nonce(self):
        return self.asked["nonce"]

    def get_auth_time(self):
        return self.user.get("auth_time", int(time.time()))


class Grant(AuthorizationCodeGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = ("client_secret_basic", "client_secret_post")

    def save_authorization_code(self, code, request):
        self.server.codes[code] = Code(code, dict(request.payload.data), request.user)

    def query_authorization_code(self, code, client):
        return self.server.codes.get(code)

    def delete_authorization_code(self, authorization_code):
        del self.server.codes[authorization_code.value]

    def authenticate_user(self, authorization_code):
        return authorization_code.user


class IdTokens(OpenIDCode):
    def exists_nonce(self, nonce, request):
        return False

    def get_client_claims(self, client):
        return {"iss": flask.request.host_url.rstrip("/")}

    def generate_user_info(self, user, scope, claims):
        return UserInfo(user)


class Server(AuthorizationServer):
    def __init__(self, app):
        self.clients, self.codes, self.tokens = {}, {}, {}
        self.keys = KeySet([RSAKey.generate_key(2048, auto_kid=True)])
        super().__init__(app, self.clients.get, self._keep)
        self.register_grant(Grant, [IdTokens(require_nonce=True), CodeChallenge()])

    def _keep(self, token, request):
        self.tokens[token["access_token"]] = request.user

    def resolve_jwks(self, *_, **__):
        return self.keys


class OpenIdProvider:
    """`rewrite[path]` is given that path's JSON answer, and returns the one to send."""

    def __init__(self):
        self.posted, self.rewrite, self._users = [], {}, {}
        app = flask.Flask(__name__)
        self._oauth = oauth = Server(app)
        app.add_url_rule("/.well-known/openid-configuration", "metadata", self._metadata)
        app.add_url_rule("/authorize", "authorize", self._authorize, methods=["GET", "POST"])
        app.add_url_rule("/token", "token", oauth.create_token_response, methods=["POST"])
        app.add_url_rule("/jwks", "jwks", lambda: oauth.keys.as_dict(private=False))
        app.add_url_rule("/userinfo", "me", lambda: oauth.tokens[flask.request.authorization.token])
        app.register_error_handler(OAuth2Error, lambda error: (error.error, 400))
        app.after_request(self._tap)
        self._server = make_server("127.0.0.1", 0, app, threaded=True)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _metadata(self):
        paths = {"authorization": "authorize", "token": "token", "userinfo": "userinfo"}
        endpoints = {f"{name}_endpoint": f"{self.url}/{path}" for name, path in paths.items()}
        return {"issuer": self.url, "jwks_uri": f"{self.url}/jwks", **endpoints}

    def _authorize(self):
        if flask.request.method == "GET":
            return FORM
        user = self._users.get(flask.request.form.get("sub"))
        grant = self._oauth.get_consent_grant(end_user=user)
        return self._oauth.create_authorization_response(grant_user=user, grant=grant)

    def _tap(self, response):
        if flask.request.path == "/token":
            self.posted.append(flask.request.form.to_dict())
        if rewrite := self.rewrite.get(flask.request.path):
            response.data = json.dumps(rewrite(response.json))
        return response

    def register(self, callback):
        """The settings of a new client."""
        client = Client(secrets.token_hex(8), secrets.token_urlsafe(), callback)
        self._oauth.clients[client.id] = client
        return {"issuer": self.url, "clientId": client.id, "clientSecret": client.secret}

    def set_user(self, subject, **claims):
        self._users[subject] = {"sub": subject, **claims}

    def authorize(self, url, **form):
        """Fill in the provider's form, and give the URL that it sends the browser back to.

        Without a `sub`, the person has refused.
        """
        assert url.startswith(f"{self.url}/")
        reply = requests.post(url, form, allow_redirects=False, timeout=30)
        assert reply.is_redirect, reply.text
        return reply.headers["Location"]
