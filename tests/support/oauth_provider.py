"""A sign-in provider and an MCP server that it protects, on two loopback ports.

Both are strict by default. Set an attribute to give either one a habit of a real service.
"""

import base64
import hashlib
import html
import json
import secrets
import threading
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import requests
from joserfc import jwt
from joserfc.errors import JoseError
from werkzeug import Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.utils import redirect

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
PROVIDER_METADATA = "/.well-known/oauth-authorization-server"


def as_json(body, status=200, headers=None):
    return Response(json.dumps(body), status, headers, mimetype="application/json")


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def without_none(document):
    return {name: value for name, value in document.items() if value is not None}


class _Quiet(WSGIRequestHandler):
    def log(self, *args):
        pass


class _Service:
    def __init__(self):
        self.requests = []
        self.overrides = {}  # path -> function of the request that gives the response
        self.miss = lambda: Response("Not found", 404)
        self._http = make_server("127.0.0.1", 0, self._wsgi, True, request_handler=_Quiet)
        self.origin = f"http://127.0.0.1:{self._http.port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._http.shutdown()

    @property
    def paths(self):
        return [request.path for request in self.requests]

    def _wsgi(self, environ, start_response):
        request = Request(environ)
        request.get_data()
        self.requests.append(request)
        if not request.headers.get("User-Agent"):
            return Response("No User-Agent", 403)(environ, start_response)
        handler = self.overrides.get(request.path) or self.routes().get(request.path)
        return (handler(request) if handler else self.miss())(environ, start_response)


@dataclass
class Client:
    secret: str | None = None
    method: str = "none"
    public_key: object = None
    registration: dict = field(default_factory=dict)


class Refusal(Exception):
    pass


class Provider(_Service):
    def __init__(self, path=""):
        super().__init__()
        self.issuer = self.origin + path
        self.metadata_path = PROVIDER_METADATA + path
        self.metadata = {}  # laid over the defaults; None removes a field
        self.callback = {}  # the same, for the parameters that the browser brings back
        self.token_reply = {}  # the same, for a token response
        self.clients = {}
        self.consent_page = False
        self.form_replies = False
        self.error_status = 400
        self.rejects_resource = False
        self.rotates_refresh_tokens = True
        self.grantable_scopes = None
        self.before_token = lambda: None
        self.access_tokens = {}  # token -> its scopes
        self.refresh_tokens = {}  # token -> the authorization request
        self._codes = {}
        self._lock = threading.Lock()

    def routes(self):
        return {
            self.metadata_path: lambda request: as_json(self.document()),
            "/register": self._register,
            "/authorize": self._authorize,
            "/token": self.token,
        }

    def document(self):
        defaults = {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.origin}/authorize",
            "token_endpoint": f"{self.origin}/token",
            "registration_endpoint": f"{self.origin}/register",
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": True,
            "token_endpoint_auth_methods_supported": ["client_secret_basic", "none"],
        }
        return without_none(defaults | self.metadata)

    def grants(self, grant_type):
        """The token requests of one kind that arrived, as their forms."""
        forms = [request.form for request in self.requests if request.path == "/token"]
        return [form.to_dict() for form in forms if form.get("grant_type") == grant_type]

    def consent(self, authorization_url):
        """Act as the person at the sign-in page. Returns where their browser is sent."""
        assert authorization_url.startswith(self.origin + "/")
        reply = requests.post(authorization_url, allow_redirects=False, timeout=10)
        assert reply.status_code == 302, reply.text
        return reply.headers["Location"]

    def _register(self, request):
        method = request.json["token_endpoint_auth_method"]
        secret = None if method == "none" else f"secret-{secrets.token_hex(8)}"
        client_id = f"client-{secrets.token_hex(4)}"
        self.clients[client_id] = Client(secret, method, registration=request.json)
        issued = {"client_id": client_id, "client_secret": secret}
        return as_json(request.json | without_none(issued), 201)

    def _authorize(self, request):
        asked = request.args.to_dict()
        if asked["client_id"] not in self.clients:
            return Response("Unknown client", 400)
        if self.consent_page and request.method == "GET":
            return Response(
                f"<title>Sign in</title><p>Allow {html.escape(asked.get('scope', 'access'))}?"
                "<form method=post><button>Allow</button>"
                "<button name=deny value=1>Deny</button></form>",
                mimetype="text/html",
            )
        answer = {"state": asked["state"], "iss": self.document()["issuer"]}
        if request.form.get("deny"):
            answer["error"] = "access_denied"
        elif self.rejects_resource and "resource" in asked:
            answer["error"] = "invalid_target"
        else:
            assert asked["code_challenge_method"] == "S256"
            answer["code"] = f"code-{secrets.token_hex(8)}"
            self._codes[answer["code"]] = asked
        query = urlencode(without_none(answer | self.callback))
        return redirect(f"{asked['redirect_uri']}?{query}")

    def token(self, request):
        self.before_token()
        try:
            with self._lock:
                body, status = self._issue(request.form, self._authenticate(request)), 200
        except Refusal as refusal:
            body, status = {"error": str(refusal)}, self.error_status
        if self.form_replies:
            return Response(urlencode(body), status, mimetype="application/x-www-form-urlencoded")
        return as_json(body, status)

    def _authenticate(self, request):
        form, basic = request.form, request.authorization
        if sum([basic is not None, "client_secret" in form, "client_assertion" in form]) > 1:
            raise Refusal("invalid_request")
        client_id = unquote(basic.username) if basic else form.get("client_id")
        client = self.clients.get(client_id)
        if basic:
            shown = ("client_secret_basic", unquote(basic.password))
        elif "client_secret" in form:
            shown = ("client_secret_post", form["client_secret"])
        elif "client_assertion" in form and client:
            self._verify(form["client_assertion"], client_id, client.public_key)
            shown = ("private_key_jwt", None)
        else:
            shown = ("none", None)
        if client is None or shown != (client.method, client.secret):
            raise Refusal("invalid_client")
        return client_id

    def _verify(self, assertion, client_id, key):
        allowed = self.document().get("token_endpoint_auth_signing_alg_values_supported")
        try:
            claims = jwt.decode(assertion, key, allowed).claims
        except JoseError:
            raise Refusal("invalid_client") from None
        if (claims["iss"], claims["sub"], claims["aud"]) != (client_id, client_id, self.issuer):
            raise Refusal("invalid_client")

    def _issue(self, form, client_id):
        asked = self._redeem(form, client_id)
        if form.get("resource") != asked.get("resource"):
            raise Refusal("invalid_target")
        scopes = asked.get("scope", "").split()
        if self.grantable_scopes is not None:
            scopes = [scope for scope in scopes if scope in self.grantable_scopes]
        reply = {"access_token": f"access-{secrets.token_hex(8)}", "token_type": "Bearer"}
        self.access_tokens[reply["access_token"]] = scopes
        if form["grant_type"] == "authorization_code" or (
            form["grant_type"] == "refresh_token" and self.rotates_refresh_tokens
        ):
            reply["refresh_token"] = f"refresh-{secrets.token_hex(8)}"
            self.refresh_tokens.pop(form.get("refresh_token"), None)
            self.refresh_tokens[reply["refresh_token"]] = asked
        return without_none(reply | {"expires_in": 3600} | self.token_reply)

    def _redeem(self, form, client_id):
        if form["grant_type"] == "client_credentials":
            return form
        if form["grant_type"] == "refresh_token":
            asked = self.refresh_tokens.get(form["refresh_token"])
        else:
            asked = self._codes.pop(form["code"], None)
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            proof = (base64.urlsafe_b64encode(digest).rstrip(b"=").decode(), form["redirect_uri"])
            if asked and proof != (asked["code_challenge"], asked["redirect_uri"]):
                asked = None
        if asked is None or asked["client_id"] != client_id:
            raise Refusal("invalid_grant")
        return asked


class ProtectedServer(_Service):
    """Offers the tools `read` and `write` to whoever holds a token from its providers."""

    def __init__(self, *providers):
        super().__init__()
        self.providers = list(providers)
        self.url = f"{self.origin}/mcp"
        self.metadata_path = f"{RESOURCE_METADATA}/mcp"
        self.metadata = {}  # laid over the defaults; None removes a field
        self.challenge = f'Bearer resource_metadata="{self.origin}{self.metadata_path}"'
        self.lists_without_token = False
        self.scopes_needed = lambda tool: []
        self.ran = []  # the arguments of each call that was let in

    def routes(self):
        return {self.metadata_path: lambda request: as_json(self.document()), "/mcp": self._mcp}

    def document(self):
        issuers = [provider.issuer for provider in self.providers]
        return without_none(
            {"resource": self.url, "authorization_servers": issuers} | self.metadata
        )

    def _mcp(self, request):
        message = request.json
        calling = message["method"] == "tools/call"
        token = request.authorization.token if request.authorization else None
        granted = [p.access_tokens[token] for p in self.providers if token in p.access_tokens]
        if not granted and (calling or not self.lists_without_token):
            return as_json({"error": "invalid_token"}, 401, {"WWW-Authenticate": self.challenge})
        needed = self.scopes_needed(message["params"]["name"]) if calling else []
        if needed and not set(needed) <= set(granted[0]):
            challenge = f'Bearer error="insufficient_scope", scope="{" ".join(needed)}"'
            return as_json({"error": "insufficient_scope"}, 403, {"WWW-Authenticate": challenge})
        return as_json({"jsonrpc": "2.0", "id": message["id"], "result": self._result(message)})

    def _result(self, message):
        if message["method"] == "server/discover":
            return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
        if message["method"] == "tools/list":
            schema = {"type": "object"}
            return {"tools": [{"name": name, "inputSchema": schema} for name in ("read", "write")]}
        self.ran.append(message["params"].get("arguments"))
        return {"content": [{"type": "text", "text": "done"}]}
