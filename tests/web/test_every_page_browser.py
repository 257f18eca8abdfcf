"""Every page in the URL map, by axe-core and by keyboard. A new page joins by being linked."""

from urllib.parse import urlsplit

import pytest

from portal.actions.sign_in.setup import setup_link
from tests.support import asking
from tests.support.browser import keyboard_faults, page_faults
from tests.support.mailbox import Mailbox
from tests.support.oauth_assistant import OAuthAssistant, connect_assistant
from tests.support.remote import tool

# With nowhere to break a line, so that a layout that cannot cope scrolls sideways.
LONG = "W" * 60
NOT_PAGES = {
    # Files and answers for programs.
    "/static/<path:filename>",
    "/.well-known/jwks.json",
    "/healthz",
    "/readyz",
    "/metrics",
    "/mcp",
    "/media/<media_id>",
    "/calls/<call_id>/resource",
    "/calls/<call_id>/result.json",
    "/export/connections",
    "/admin/audit.csv",
    "/admin/audit.jsonl",
    "/admin/usage.csv",
    "/evidence.csv",
    "/evidence.jsonl",
    "/service-worker.js",
    "/.well-known/oauth-authorization-server",
    "/.well-known/oauth-protected-resource",
    "/.well-known/oauth-protected-resource/mcp",
    "/.well-known/oauth-protected-resource/mcp/",
    "/oauth/client-metadata.json",
    # Parts of other pages.
    "/approvals/count",
    "/tools/connections/<slug>/tools/<alias>",
    # Steps of a sign-in, which lead on to another page.
    "/sign-in/factor",  # tests/sign_in/test_factors_browser.py checks it.
    "/oauth/callback",
    "/sso/<slug>/callback",
    "/sso/<slug>/finish",
}


def is_page(rule):
    partial = rule.rule.startswith(("/api/v1/", "/scim/v2/")) or rule.rule.endswith("/live")
    return "GET" in rule.methods and not partial and rule.rule not in NOT_PAGES


class Walk:
    def __init__(self, site):
        self.site, self.urls = site, site.app.url_map.bind("")
        self.unseen = {rule.rule for rule in site.app.url_map.iter_rules() if is_page(rule)}
        self.faults, self.menus = [], set()

    def rule_of(self, url):
        return self.urls.match(urlsplit(url).path, return_rule=True)[0].rule

    def check(self, page, url, status=200):
        assert page.goto(url).status == status, url
        # Tab goes through each distinct navigation once, which saves most of the key presses.
        menu = tuple(
            page.locator("a:not(main a)").evaluate_all("all => all.map((a) => a.hash || a.href)")
        )
        part = "main" if menu in self.menus else "body"
        self.menus.add(menu)
        self.faults += [
            f"{url}: {fault}" for fault in page_faults(page) + keyboard_faults(page, part)
        ]

    def crawl(self, page, url, status=200):
        """This page, then one page of each kind that its links lead to."""
        self.unseen.discard(self.rule_of(url))
        self.check(page, url, status)
        for link in page.locator("a[href]").evaluate_all("links => links.map((a) => a.href)"):
            if link.startswith(self.site.url) and self.rule_of(link) in self.unseen:
                self.crawl(page, link)


def fill(site, host, remote):
    """A row of everything that has a page. Gives calls whose pages differ."""
    fields = {"toolsWithoutApproval": [LONG], "evidenceDays": 90, "allowPersonal": True}
    site.share(remote.url, displayName=LONG, **fields)
    host.ok("POST", "/connections/shared/connect?wait=30")
    host.chat("mcp_shared").submit(LONG, {"text": LONG})
    host.ok("POST", "/admin/audiences", {"name": LONG, "roles": [LONG], "users": [host.email]})
    account = host.ok("POST", "/admin/service-accounts", {"name": LONG, "owners": [host.email]})
    host.ok("POST", f"/admin/service-accounts/{account['id']}/tokens", {"tools": ["mcp_shared"]})
    host.ok("PUT", "/admin/secrets", {"reference": LONG, "endpoint": remote.url, "value": "hush"})
    chat = host.chat(host.connect(remote.url, id="a-personal", displayName=LONG))
    host.ok("PATCH", chat.path, {"title": LONG})
    done = chat.run(LONG, {"text": LONG}, always={"match": ["text"]})
    pending = chat.submit(LONG, {"text": "short", LONG: [LONG]})
    host.ok("POST", "/admin/webhooks", {"url": f"{remote.url}/{LONG}"})
    connect_assistant(site, host, ["mcp_shared", "mcp_removed"], client_name=LONG)
    return done, pending


@pytest.mark.timeout(1200)
def test_every_page_is_accessible_and_fits_a_phone(site, serve, worker, visit, new_page, tmp_path):
    walk, visitor = Walk(site), new_page(base_url=site.url)
    walk.crawl(visitor, setup_link())

    host = site.person(
        f"{LONG.lower()}@example.com", roles=[LONG], name=LONG, is_host_admin=True, is_auditor=True
    )
    invited = site.person("teammate@example.com")
    walk.crawl(visitor, host.ok("POST", f"/admin/users/{invited.user.id}/link")["url"])
    walk.crawl(visitor, "/sign-in")
    site.tenant("rival")  # With two, single sign-on asks which.
    walk.crawl(visitor, "/sso")
    walk.crawl(visitor, "/sso/acme", 404)
    walk.check(visitor, "/nothing-here", 404)

    page = visit(host, "/")
    for path in ("/approvals", "/conversations", "/tools", "/standing-approvals"):
        walk.check(page, path)  # while they are empty
    described = tool(LONG, description=LONG * 8, annotations={"destructiveHint": True})
    done, pending = fill(site, host, serve([described]))
    asker = asking.asks_in_rounds(serve())
    asked = asking.start(host.chat(host.connect(asker.url, elicitation=True)))
    asking.question_of(host, asked)
    walk.crawl(page, pending["approvalUrl"])
    walk.check(page, asked["approvalUrl"])
    walk.check(page, f"/admin/explain?email={host.email}&connection=shared&tool={LONG}")
    walk.check(page, done["approvalUrl"])
    walk.crawl(page, "/oauth/outcome/a-personal")
    walk.crawl(page, OAuthAssistant(site, client_name=LONG).authorization_path())
    with Mailbox(tmp_path, "smtp") as mailbox:
        site.configure(**mailbox.settings)
        walk.crawl(visitor, "/forgot-password")

    assert not walk.faults, "\n".join(walk.faults)
    assert not walk.unseen, f"Link to, start from, or add to NOT_PAGES: {sorted(walk.unseen)}"
