"""Every route in the URL map, as people who must get nothing from it.

A new route is walked without being listed. A new public route, or a new kind of path argument,
fails here until it is added below.
"""

import pytest

from portal.access.actor import Scope
from portal.access.secrets import SecretLocation
from portal.actions.audit import COMMAND_LINE, evidence
from portal.actions.notifications import webhooks
from portal.actions.people import service_accounts
from portal.actions.secrets import put_secret
from portal.actions.sign_in.tokens import create_token
from portal.base.database import database, transaction
from portal.models.approvals import RememberedDestination
from portal.models.assistants import Assistant
from portal.models.calls import Call, Media
from portal.models.connections import SeenDefinition, StandingApproval
from portal.models.notifications import PushSubscription
from portal.models.people import ApiToken, Audience, Role
from portal.models.sharing import Discovery, StoredSecret
from portal.web.middleware.guards import Permission
from tests.support.installation import USER_SCOPES
from tests.support.oauth_assistant import connect_assistant
from tests.support.remote import tool

PUBLIC = {
    "/static/<path:filename>",
    "/.well-known/jwks.json",
    "/forgot-password",
    "/healthz",
    "/readyz",
    "/metrics",
    "/api/docs",
    "/api/v1/openapi.json",
    "/.well-known/oauth-authorization-server",
    "/.well-known/oauth-protected-resource",
    "/.well-known/oauth-protected-resource/mcp",
    "/.well-known/oauth-protected-resource/mcp/",
    "/oauth/client-metadata.json",
    "/oauth/register",
    "/oauth/revoke",
    "/oauth/token",
    "/service-worker.js",
    "/setup",
    "/set-password",
    "/sign-in",
    "/sign-in/factor",
    "/sign-in/passkey",
    "/sign-in/tenant",
    "/sso",
    "/sso/<slug>",
    "/sso/<slug>/callback",
    "/sso/<slug>/finish",
}
# The owner's alone; and the tenant's, which its administrators may see too.
PRIVATE, INTERNAL = "only-the-owner-knows", "only-the-tenant-knows"
# Bodies that pass validation, so that a refusal is the guard's and not the validator's.
BODIES = {
    "POST /api/v1/admin/connections/<slug>/pause": {"reason": "It misbehaves."},
    "POST /api/v1/admin/service-accounts/<account_id>/tokens": {"tools": ["mcp_shared"]},
    "POST /api/v1/admin/connections/<slug>/replay": {"rules": []},
    "POST /api/v1/calls/<call_id>/answer": {"questionId": "1", "action": "decline"},
    "POST /tools/connections/<slug>/options": {"option": "disable"},
    "PATCH /api/v1/admin/roles/<role_id>": {"name": "New"},
    "PUT /api/v1/admin/audiences/<audience_id>": {"name": "New"},
    "POST /api/v1/admin/audiences/<audience_id>/preview": {"name": "New"},
    "POST /api/v1/conversations/<conversation_id>/calls": {"tool": "mine__echo"},
    "POST /api/v1/admin/tenants/<slug>/administrators": {"email": "new@example.com"},
}


ADMIN_SCOPES = (*USER_SCOPES, "admin", "scim")


@pytest.fixture
def admin(admin):
    return admin.with_scopes(*ADMIN_SCOPES)


@pytest.fixture
def outsider(outsider):
    return outsider.with_scopes(*ADMIN_SCOPES)


@pytest.fixture
def rows(site, owner, admin, serve, worker):
    """A real row of the owner or their tenant for each path argument."""
    remote = serve([tool("echo", description=PRIVATE)])
    image = {"type": "image", "mimeType": "image/gif", "data": "R0lGODlhAQABAAAAACw="}
    remote.on["tools/call"] = lambda request: request.result({"content": [image]})
    chat = owner.chat(owner.connect(remote.url, id="mine", displayName=PRIVATE))
    owner.ok("PATCH", chat.path, {"title": PRIVATE})
    chat.run("echo", {"text": "first"}, always={"match": ["text"]})
    chat.run("echo", {"text": "bo@example.org"}, remember=True)
    pending = chat.submit("echo", {"text": PRIVATE})
    site.share(serve().url, displayName=INTERNAL, allowedUsers=[owner.email])
    owner.chat("mcp_shared").tools()
    worker.stop()
    with transaction():
        Call.update(evidence_days=1).execute()
        evidence.record(Call.get_by_id(pending["id"]), None)
    connect_assistant(site, owner, ["mcp_mine"], client_name=INTERNAL)

    home = {"tenant": site.tenant()}
    _, webhook = webhooks.create_webhook(admin.actor, {"url": f"{remote.url}/{INTERNAL}"})
    put_secret(location := SecretLocation("host_secret", site.tenant().id), "value")
    described = dict.fromkeys(["reference", "endpoint", "issuer", "updated_by"], INTERNAL)
    account = service_accounts.add_account(COMMAND_LINE, site.tenant().id, INTERNAL, [admin.email])
    _, account_token = service_accounts.issue_token(COMMAND_LINE, account, INTERNAL, ["mcp_shared"])
    return {
        "account_id": account.id,
        "account_token": account_token.id,
        "alias": "mine__echo",
        "application": create_token(COMMAND_LINE, site.tenant().id, None, INTERNAL)[1].id,
        "approval_id": StandingApproval.get().id,
        "assistant_id": Assistant.get(token=None).id,
        "audience_id": Audience.create(name=INTERNAL, **home).id,
        "call_id": pending["id"],
        "conversation_id": chat.id,
        "definition_id": SeenDefinition.get().definition_id,
        "delivery_id": webhooks.send_test(admin.actor, webhook.id).id,
        "destination_id": RememberedDestination.get().id,
        "discovery_id": Discovery.create(user=admin.user, document="{}", **home).id,
        "media_id": Media.get().id,
        "role_id": Role.create(name=INTERNAL, **home).id,
        "schema_id": "urn:ietf:params:scim:schemas:core:2.0:User",
        "secret_id": StoredSecret.create(
            secret=location.id, mode="host_secret", **described, **home
        ).id,
        "slug": "mine",
        "subscription_id": PushSubscription.create(
            user=owner.user, fingerprint="", name=PRIVATE, **home
        ).id,
        "token_id": ApiToken.get(user=owner.user).id,
        "type_id": "User",
        "user_id": owner.user.id,
        "webhook_id": webhook.id,
    }


class Visit:
    def __init__(self, site, rule, method, rows):
        self.site, self.rule, self.method = site, rule.rule, method
        self.label = f"{method} {rule.rule}"
        self.permission = site.app.view_functions[rule.endpoint].permission
        self.is_scim = rule.rule.startswith("/scim/")
        self.is_api = rule.rule.startswith("/api/v1") or rule.rule == "/mcp" or self.is_scim
        self.is_audit = "/evidence" in rule.rule
        self.is_admin = ("/admin" in rule.rule and not self.is_audit) or self.is_scim
        self.names_a_row = bool(rule.arguments - {"schema_id", "type_id"})
        if self.is_admin:
            slug = "acme" if "/tenants/" in rule.rule else "shared"
            token = "account_token" if "account_id" in rule.arguments else "application"
            rows = rows | {"slug": slug, "token_id": rows[token]}
        values = {name: rows[name] for name in rule.arguments}
        if rule.rule.endswith("/outcome"):
            values |= {"format": "openai", "toolCallId": "call_1"}
        self.path = site.app.url_map.bind("").build(rule.endpoint, values, method=method)

    def by_session(self, browser):
        if self.method == "POST" and not self.is_api:
            return browser.submit(self.path, BODIES.get(self.label))
        return browser.open(self.path, method=self.method)

    def by_token(self, person):
        headers = {"Authorization": f"Bearer {person.token}"}
        body = None if self.method == "GET" else BODIES.get(self.label, {})
        return self.site.browser().open(self.path, method=self.method, headers=headers, json=body)

    def by(self, person):
        return self.by_token(person) if self.is_api else self.by_session(person.browser())


@pytest.fixture
def visits(site, rows):
    return [
        Visit(site, rule, method, rows)
        for rule in site.app.url_map.iter_rules()
        if rule.rule not in PUBLIC
        for method in sorted(rule.methods - {"HEAD", "OPTIONS"})
    ]


def everything_stored():
    def rows_of(table):
        cursor = database.execute_sql(f'SELECT * FROM "{table}"')
        kept = [
            place for place, column in enumerate(cursor.description) if column[0] != "last_used_at"
        ]
        return sorted(repr([row[place] for place in kept]) for row in cursor)

    return {table: rows_of(table) for table in database.get_tables()}


def test_each_public_route_exists(site):
    assert {rule.rule for rule in site.app.url_map.iter_rules()} >= PUBLIC


def test_the_rows_are_there_for_those_they_belong_to(site, owner, admin, visits):
    """Or every 404 below would prove nothing."""
    admin.user.is_host_admin = True
    admin.user.save()
    auditor = site.person("auditor@example.com", scopes=["audit"], is_auditor=True)
    for visit in visits:
        needs_a_result = visit.rule.endswith(("/result.json", "<call_id>/resource"))
        if visit.method == "GET" and visit.names_a_row and not needs_a_result:
            status = visit.by(
                auditor if visit.is_audit else admin if visit.is_admin else owner
            ).status_code
            assert status < 400 or status == 409, visit.label


def test_an_anonymous_visitor_is_sent_to_sign_in(site, visits):
    before = everything_stored()
    for visit in visits:
        reply = visit.by_session(site.browser())
        to_sign_in = reply.status_code == 302 and reply.location.startswith("/sign-in")
        assert reply.status_code == 401 if visit.is_api else to_sign_in, visit.label
    assert everything_stored() == before


@pytest.mark.parametrize("stranger", ["teammate", "outsider", "admin"])
def test_someone_elses_row_is_refused_and_left_alone(request, visits, stranger):
    """The tenant's own administrator is a stranger to a user's rows too."""
    person = request.getfixturevalue(stranger)
    walked = [v for v in visits if v.names_a_row and not (v.is_admin and stranger == "admin")]
    before, wrong = everything_stored(), {}
    for visit in walked:
        reply = visit.by(person)
        for_host = "/tenants/" in visit.rule or visit.rule.endswith(("host-admin", "mote"))
        closed = visit.is_audit or (visit.is_admin and (stranger == "teammate" or for_host))
        expected = 403 if closed else 404
        if reply.status_code != expected or PRIVATE in reply.text or INTERNAL in reply.text:
            wrong[visit.label] = reply.status_code
    assert wrong == {}
    assert everything_stored() == before


@pytest.mark.parametrize("stranger", ["teammate", "outsider", "admin"])
def test_no_list_shows_what_is_someone_elses(request, visits, stranger):
    person = request.getfixturevalue(stranger)
    hidden = [PRIVATE] if stranger == "admin" else [PRIVATE, INTERNAL, "owner@example.com"]
    for visit in visits:
        if visit.method == "GET" and not visit.names_a_row:
            reply = visit.by(person)
            assert reply.status_code < 500, visit.label
            assert not any(text in reply.text for text in hidden), visit.label


def test_administration_is_closed_to_users_even_with_the_admin_scope(teammate, visits):
    person = teammate.with_scopes(*Scope)
    for visit in visits:
        assert visit.is_admin == (
            visit.permission
            in (
                Permission.ADMIN,
                Permission.HOST_ADMIN,
                (Scope.ADMIN,),
                (Scope.SCIM,),
                (Scope.ADMIN, Scope.AUDIT_LOG),
            )
        )
        if visit.is_admin or visit.is_audit:
            assert visit.by(person).status_code == 403, visit.label


def test_a_token_opens_no_page_and_no_route_outside_its_scopes(site, owner, visits):
    owner.user.is_host_admin = True
    owner.user.save()
    tokens = {scope: owner.with_scopes(scope) for scope in Scope}
    before = everything_stored()
    for visit in visits:
        opening = (
            visit.permission if visit.is_api else [Scope.CHAT] * visit.rule.startswith("/media")
        )
        for scope in set(Scope) - set(opening):
            assert visit.by_token(tokens[scope]).status_code == (403 if opening else 401), (
                visit.label
            )
    assert everything_stored() == before


def test_no_form_is_taken_without_its_csrf_token(site, owner, visits):
    owner.user.is_host_admin = True
    owner.user.save()
    for visit in visits:
        if visit.method != "GET" and not visit.is_api:
            assert owner.browser().open(visit.path, method=visit.method).status_code == 400, (
                visit.label
            )
