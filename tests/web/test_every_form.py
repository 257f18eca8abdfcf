"""Every button of every form is pressed twice, and its result is reloaded.

One that deletes a row must ask first, and one that changes access must go through `confirmed`.

Forms are found by following links, so a new one joins by itself. The test fails until each POST
page has accepted a form: add the row that makes it appear to `fill`, or its values to `TYPED`.
"""

import io
import itertools
import re
from collections import Counter
from dataclasses import replace
from urllib.parse import urljoin, urlsplit

import pytest
from werkzeug.datastructures import MultiDict

from portal.actions.audit import COMMAND_LINE
from portal.actions.sign_in.passwords import set_password
from portal.actions.sign_in.setup import setup_link
from portal.base.database import database, is_postgres, transaction
from portal.logic.sign_in import codes
from portal.models.connections import UserConnection
from portal.models.people import User
from portal.models.sign_in import SsoIdentity
from portal.web.forms import confirmation, reauthentication
from tests.support import asking
from tests.support.factors import add_app
from tests.support.html_forms import Page, is_confirmation
from tests.support.mailbox import Mailbox
from tests.support.oauth_assistant import OAuthAssistant, connect_assistant
from tests.support.openid import OpenIdProvider
from tests.support.people import PASSWORD
from tests.support.push_service import PushService
from tests.support.remote import tool
from tests.support.scim import Directory

#: What is typed into any empty field of that name.
BY_NAME = {
    "name": "Another",
    "title": "Another",
    "organization": "Another",
    "displayName": "Another",
    "email": "another@example.com",
    "password": "another long password",
    "repeat": "another long password",
    "current": PASSWORD,
    "bearerToken": "hush",
    "value": "hush",
    "reference": "another",
}
#: By route: values that replace the form's own.
TYPED = {
    "/account/factors": {"code": "123456"},
    "/sign-in/factor": {"code": "123456"},
    "/admin/applications": {"scopes": "chat"},
    "/admin/audiences/new": {"users": "invited@example.com"},
    "/admin/connections/_new": {"id": "another"},
    "/admin/connections/<slug>/rules": {"rules": '[{"tools": ["echo"], "then": "deny"}]'},
    "/admin/directory/merge": {"duplicate": "invited@example.com", "kept": "listed@example.com"},
    "/admin/pauses": {"reason": "Under review"},
    "/admin/rules": {"rules": '[{"tools": ["echo"], "then": "deny"}]'},
    "/admin/service-accounts": {"owners": "invited@example.com"},
    "/admin/service-accounts/<account_id>/tokens": {"tools": "mcp_shared"},
    "/admin/tenants/<slug>/delete": {"confirm": "rival"},
    "/admin/users/import/preview": {"file": b"email\nimported@example.com\n"},
    "/conversations/<conversation_id>/run/<alias>": {"arguments-json": "{}"},
    "/sign-in": {"email": "host@example.com", "password": PASSWORD},
    "/forgot-password": {"email": "host@example.com"},
}
#: Posted by a script.
NOT_FORMS = {"/sign-in/passkey", "/calls/<call_id>/preview", "/account/reauthenticate"}
#: It waits for a worker, which would change rows between the two presses.
NOT_PRESSED = ("step", "discover")
#: Forms that delete or change access without `confirmed`, and why they need not ask.
UNASKED = {
    "/setup": "It uses up its own link.",
    "/set-password": "No one is signed in. The form lists the tokens, and ends them by a tick.",
    "/account/password": "The form lists the tokens, and ends them by a tick.",
    "/account/end-sessions": "It ends only the person's other sessions, as its button says.",
    "/admin/secrets/enter": "Its action refuses to replace a secret in use that was not shown.",
    "/admin/pauses": "It must be quick, and loses nothing.",
    "/admin/pauses/resume": "The page lists the held calls, and cancels them by a tick.",
    "/approvals/decide": "It remembers only the destinations that the call's concerns show.",
    "/calls/<call_id>/approve": "The same.",
    "/standing-approvals/<approval_id>/revoke": "It ends its own row, also inside the tool picker.",
    "/standing-approvals/destinations/<destination_id>/forget": "It ends its own row.",
}
#: Tables whose lost rows a confirmation lists, by themselves or with the row that they belong to.
LISTED = """
    access_counter account allowed_client api_token approval_use_counter assistant assistant_grant
    assistant_token audience audience_member audit_entry authorization_code call call_event
    connection conversation link parked_call password_link push_subscription remembered_destination
    role secret seen_definition sso_group sso_identity sso_provider standing_approval stored_secret
    tenant tool_read user_role webhook webhook_delivery pending_notice undelivered_call
    audit_chain directory_user directory_status factor ownership
"""
#: Tables whose rows nobody misses: caches, counters and one-time values.
TRANSIENT = {
    "form_receipt",
    "attempt_count",
    "mail_opt_out",
    "tool",
    "mcp_session",
    "mcp_session_use",
}
SECRET = re.compile(r"data-secret>([^<]+)")


def stored():
    return {
        table: Counter(map(tuple, database.execute_sql(f'SELECT * FROM "{table}"')))
        for table in database.get_tables()
    }


def changed(before, after):
    return sorted(name for name in before if before[name] != after[name] and name != "form_receipt")


def shrunk(before, after):
    return [
        name for name in before.keys() - TRANSIENT if after[name].total() < before[name].total()
    ]


def restore(tables):
    unchecked = "SET LOCAL session_replication_role = replica"
    with transaction():
        database.execute_sql(unchecked if is_postgres() else "PRAGMA defer_foreign_keys = ON")
        for table in tables:
            database.execute_sql(f'DELETE FROM "{table}"')
        for table, rows in tables.items():
            for row in rows.elements():
                places = ", ".join([database.param] * len(row))
                database.execute_sql(f'INSERT INTO "{table}" VALUES ({places})', row)


class Walk:
    def __init__(self, site):
        self.site, self.routes = site, site.app.url_map.bind("")
        self.by_name, self.typed = dict(BY_NAME), dict(TYPED)
        self.inventories = 0
        self.accepted, self.refused, self.faults = set(), {}, []

    def rule_of(self, url, method="GET"):
        return self.routes.match(urlsplit(url).path, method, return_rule=True)[0].rule

    def browser_with(self, cookie):
        browser = self.site.browser()
        if cookie:
            browser.set_cookie("portal", cookie, domain="127.0.0.1")
        return browser

    def cookie_of(self, browser):
        cookie = browser.get_cookie("portal", domain="127.0.0.1")
        return cookie and cookie.value

    def crawl(self, cookie, *starts):
        waiting, seen = [urljoin(self.site.url, each) for each in starts], set()
        while waiting:
            url = waiting.pop(0)
            path = urlsplit(url).path
            if path in seen or not url.startswith(self.site.url) or path.startswith("/sso"):
                continue
            seen.add(path)
            browser = self.browser_with(cookie)
            with browser.get(url) as reply:
                page = Page(url, reply.text if reply.mimetype == "text/html" else "")
            waiting += page.links
            self.press_all(self.cookie_of(browser), page)

    def press_all(self, cookie, page):
        for press in page.presses():
            rule = self.rule_of(press.address, "POST")
            if (rule, press.label) not in self.accepted and NOT_PRESSED not in press.fields:
                before = stored()
                self.press_twice(cookie, press, rule, before)
                restore(before)

    def post(self, browser, press, rule):
        form = MultiDict(press.fields)
        typed = {name: self.by_name[name] for name in press.empty & self.by_name.keys()}
        for name, value in (typed | self.typed.get(rule, {})).items():
            form[name] = (io.BytesIO(value), "file") if isinstance(value, bytes) else value
        return browser.post(press.address, data=form)

    def press_twice(self, cookie, press, rule, before, was_asked=False):
        def check(holds, fault):
            if not holds:
                self.faults.append(f"{rule} ({press.label}): {fault}")

        # The second click leaves before the first answer has changed the cookie.
        browser, impatient = self.browser_with(cookie), self.browser_with(cookie)
        inventories = self.inventories
        first = self.post(browser, press, rule)
        after = stored()
        acted = set(changed(before, after)) - {"attempt_count"}
        if first.status_code >= 400:
            check(first.status_code < 500, "crashed")
            self.refused[rule] = (
                re.findall(r'field-error"[^>]*>([^<]+)', first.text) or first.status
            )
            check(not acted, "was refused, and yet acted")
            return
        if is_confirmation(first):
            check(not acted, "acted before it was confirmed")
            *_, yes = (
                each
                for each in Page(press.address, first.text).presses()
                if each.path == press.path
            )
            self.press_twice(cookie, replace(yes, label=press.label), rule, before, was_asked=True)
            return
        if rule not in UNASKED:
            lost = shrunk(before, after)
            check(was_asked or not lost, f"deleted from {lost} without asking")
            check(set(lost) <= set(LISTED.split()), f"no confirmation lists some of {lost}")
            is_watched = self.inventories > inventories
            check(is_watched or "access_counter" not in acted, "changed access outside `confirmed`")
        self.accepted.add((rule, press.label))
        second = self.post(impatient, press, rule)
        check(not changed(after, stored()), f"acted twice on {changed(after, stored())}")
        check((second.status, second.location) == (first.status, first.location), "answers differ")
        is_download = "Content-Disposition" in first.headers
        check(first.location or is_download or not acted, "does not redirect")
        reopened = self.browser_with(cookie).get(press.address)
        check(reopened.status_code != 405, "its address gives 405")

        result = urljoin(press.address, first.location or "")
        if first.location and result.startswith(self.site.url):
            shown, again = (
                each.get(result, follow_redirects=True) for each in (browser, impatient)
            )
            check(shown.status_code == again.status_code == 200, f"leads to a {shown.status_code}")
            secrets = SECRET.findall(shown.text)
            check(secrets == SECRET.findall(again.text), "the second click sees another secret")
            settled, reloaded = stored(), browser.get(result, follow_redirects=True)
            check(not changed(settled, stored()), "a reload acts")
            exposed = f"{reloaded.text} {first.headers} {settled}"
            check(not any(each in exposed for each in secrets), "its secret is shown again or kept")
            if shown.status_code == 200 and urlsplit(result).path not in ("/", "/sign-in"):
                self.press_all(self.cookie_of(browser), Page(result, shown.text))
        elif first.mimetype == "text/html":
            self.press_all(self.cookie_of(browser), Page(press.address, first.text))


def fill(site, host, serve, provider, push):
    """A row of everything that has a form. Gives an invitation link."""
    remote, lost, asker = serve(), serve(), asking.asks_in_rounds(serve())
    lost.on["tools/call"] = lambda request: request.hang_up()
    site.share(remote.url, toolsWithoutApproval=["echo"])
    host.ok("POST", "/connections/shared/connect?wait=30")
    remote.tools = [tool("echo", description="Changed, so that it can be accepted.")]
    remote.tools.append(tool("look", annotations={"readOnlyHint": True}))
    host.ok("POST", "/connections/shared/connect?wait=30")

    chat = host.chat(host.connect(remote.url, id="mine"))
    chat.run("echo", {"text": "first"}, always={"match": ["text"]})
    chat.run("echo", {"text": "bo@example.net"}, remember=True)
    for text in ("a", "eve@example.net"):
        chat.submit("echo", {"text": text})
    host.chat(host.connect(lost.url)).run()
    asking.question_of(host, asking.start(host.chat(host.connect(asker.url, elicitation=True))))

    host.ok("POST", "/admin/audiences", {"name": "Staff", "users": [host.email]})
    host.ok("POST", "/admin/applications", {"name": "Help desk"})
    host.ok("PUT", "/admin/secrets", {"reference": "key", "endpoint": remote.url, "value": "hush"})
    host.ok("PUT", "/admin/sso?wait=30", provider.register(f"{site.url}/sso/acme/callback"))

    invited = site.person("invited@example.com", roles=["Employee"])
    account = host.ok("POST", "/admin/service-accounts", {"name": "Job", "owners": [invited.email]})
    host.ok("POST", f"/admin/service-accounts/{account['id']}/tokens", {"tools": ["mcp_shared"]})
    Directory(host).add_user("listed@example.com")
    site.person("disabled@example.com")
    User.update(disabled=True).where(User.email == "disabled@example.com").execute()
    deputy = site.person("deputy@example.com", is_host_admin=True)
    SsoIdentity.create(tenant=site.tenant(), user=deputy.user, subject="1")
    # With an account in two tenants, signing in asks which.
    for each in (host, deputy, site.person(host.email, tenant="rival")):
        set_password(COMMAND_LINE, each.user, PASSWORD)
    for each in (host, deputy):
        add_app(each)
    connect_assistant(site, host, ["mcp_mine"])
    push.subscribe(host.browser())
    return host.ok("POST", f"/admin/users/{invited.user.id}/link")["url"]


@pytest.mark.timeout(900)
def test_every_form_acts_once(site, serve, worker, tmp_path, access_watch, monkeypatch):
    walk, push, receiver = Walk(site), PushService(serve()), serve()
    take_inventory = confirmation.Inventory

    def counted(scope):
        walk.inventories += 1
        return take_inventory(scope)

    monkeypatch.setattr(confirmation, "Inventory", counted)
    monkeypatch.setattr(reauthentication, "RECENT_SECONDS", 3600)
    # Any code is the next one of an authenticator app.
    steps = itertools.count(1)
    monkeypatch.setattr(codes, "step_of", lambda *_: next(steps))
    walk.crawl(None, setup_link())
    with Mailbox(tmp_path, "smtp") as mailbox, OpenIdProvider() as provider:
        site.configure(**mailbox.settings)
        host = site.person("host@example.com", is_admin=True, is_host_admin=True)
        invitation = fill(site, host, serve, provider, push)
        worker.stop()
    host.ok("POST", "/admin/webhooks", {"url": receiver.url})
    UserConnection.update(fresh_until=2**40).execute()
    walk.by_name |= {"url": receiver.url, "endpoint": receiver.url}
    walk.typed |= {
        "/notifications/devices": push.keys,
        "/import": {"text": f'{{"mcpServers": {{"wiki": {{"url": "{receiver.url}"}}}}}}'},
    }

    walk.crawl(None, invitation, "/sign-in")
    walk.crawl(host.session_cookie()[1], "/approvals", OAuthAssistant(site).authorization_path())

    assert not walk.faults, "\n".join(walk.faults)
    views = site.app.view_functions
    forms = {
        rule.rule
        for rule in site.app.url_map.iter_rules()
        if "POST" in rule.methods and getattr(views[rule.endpoint], "takes_forms", False)
    }
    missed = forms - NOT_FORMS - {rule for rule, _ in walk.accepted}
    assert not missed, "\n".join(
        f"{rule}: {walk.refused.get(rule, 'not found')}" for rule in missed
    )
