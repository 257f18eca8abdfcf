"""Every way into a session asks for a required factor. A new way fails here until it is walked."""

import ast
import re
import time
from pathlib import Path

import pytest

import portal
from portal.actions.audit import COMMAND_LINE
from portal.actions.sign_in.password_links import issue_link
from portal.actions.sign_in.passwords import set_password
from portal.actions.sign_in.policy import update_policy
from portal.actions.sign_in.setup import setup_link
from portal.models.assistants import AuthorizationCode
from portal.models.sign_in import Factor
from portal.web.middleware.guards import Permission
from tests.support.factors import add_app, add_passkey, app_key, code_at, use_localhost
from tests.support.oauth_assistant import OAuthAssistant, switch_on
from tests.support.people import PASSWORD, sign_in, signed_in_as, use_link

STEP = "/sign-in/factor"
#: What can put a user into a session, and every function that may use it.
USERS_OF = {
    "login_user": {"sessions._begin_session", "sessions.keep_session"},
    "_begin_session": {"sessions.sign_in_as", "sessions.renew_session"},
    "sign_in_as": {
        "password.form",
        "password.choose",
        "password.by_passkey",
        "one_time_links.finish_setup",
        "one_time_links.save_password",
        "factors.finish_sign_in",
        "sso.finish",
    },
    # These only carry on a session that the request already has.
    "renew_session": {"account.change_password", "account.end_other_sessions"},
    "keep_session": {"factors.add", "factors.remove"},
    "user_loader": {"sessions.install"},
    "request_loader": set(),
}


def test_there_is_no_other_way_in():
    found = {name: set() for name in USERS_OF}
    for path in Path(portal.__file__).parent.glob("web/**/*.py"):
        for statement in ast.parse(path.read_text()).body:
            for node in ast.walk(statement):
                renamed = isinstance(node, ast.alias) and node.asname and node.name
                name = renamed or getattr(node, "id", None) or getattr(node, "attr", None)
                if name in found:
                    found[name].add(f"{path.stem}.{getattr(statement, 'name', 'module')}")
                assert getattr(node, "value", None) != "_user_id", path
    assert found == USERS_OF


def by_password(site, browser, person):
    set_password(COMMAND_LINE, person.user, PASSWORD)
    return sign_in(browser, person.email)


def by_choosing_a_tenant(site, browser, person):
    set_password(COMMAND_LINE, site.person(person.email, tenant="rival").user, PASSWORD)
    assert "Choose an organization" in by_password(site, browser, person).text
    return browser.submit("/sign-in/tenant", {"account": person.user.id})


def by_invitation(site, browser, person):
    return use_link(browser, issue_link(COMMAND_LINE, person.user).url)


def by_reset_link(site, browser, person):
    set_password(COMMAND_LINE, person.user, "the password before")
    return by_invitation(site, browser, person)


def from_another_persons_session(site, browser, person):
    other = site.person("other@example.org", tenant="rival")
    browser.set_cookie(*other.session_cookie())
    return by_invitation(site, browser, person)


def assert_no_session(site, browser):
    """No page and no form that needs a session answers, and no assistant gets consent."""
    for rule in site.app.url_map.iter_rules():
        needed = getattr(site.app.view_functions[rule.endpoint], "permission", None)
        if isinstance(needed, Permission) and needed is not Permission.PUBLIC:
            path = re.sub(r"<[^>]+>", "1", rule.rule)
            reply = browser.get(path) if "GET" in rule.methods else browser.post(path)
            assert reply.status_code == 401 or reply.location.startswith("/sign-in"), rule
    consent = OAuthAssistant(site).authorization_path()
    for reply in (browser.get(consent), browser.submit(consent, {"decision": "allow"})):
        assert reply.location.startswith("/sign-in")
    assert not AuthorizationCode.select().exists()


@pytest.mark.parametrize("reason", ["has one", "policy"])
@pytest.mark.parametrize(
    "way",
    [by_password, by_choosing_a_tenant, by_invitation, by_reset_link, from_another_persons_session],
)
def test_a_way_in_stops_for_the_factor(site, owner, way, reason):
    switch_on(site)
    app, browser = add_app(owner) if reason == "has one" else None, site.browser()
    if not app:
        update_policy(COMMAND_LINE, site.tenant().id, {"requireFactor": "everyone"})
    assert way(site, browser, owner).location.startswith(STEP)
    assert browser.submit(STEP, {"code": ""}).status_code == 422
    assert_no_session(site, browser)
    assert Factor.select().count() == bool(app)
    code = app.code() if app else code_at(app_key(browser.get(STEP).text), time.time())
    browser.submit(STEP, {"code": code})
    assert signed_in_as(browser) == "owner@example.com in Acme"
    assert browser.get(OAuthAssistant(site).authorization_path()).status_code == 200


def test_the_set_up_link_stops_for_a_factor_off_loopback(site):
    site.configure(public_url="http://192.0.2.1")
    browser = site.browser()
    reply = use_link(browser, setup_link(), organization="Acme", email="host@example.com")
    assert reply.location.startswith(STEP)
    switch_on(site)
    assert_no_session(site, browser)
    browser.submit(STEP, {"code": code_at(app_key(browser.get(STEP).text), time.time())})
    assert signed_in_as(browser) == "host@example.com in Acme"


def test_a_session_from_before_the_policy_gives_no_consent(site, owner):
    switch_on(site)
    browser = owner.browser()
    update_policy(COMMAND_LINE, site.tenant().id, {"requireFactor": "everyone"})
    assert_no_session(site, browser)


def test_a_passkey_is_itself_a_factor(site, owner):
    use_localhost(site)
    set_password(COMMAND_LINE, owner.user, PASSWORD)
    update_policy(COMMAND_LINE, site.tenant().id, {"requireFactor": "everyone"})
    browser = site.browser()
    browser.submit("/sign-in/passkey", add_passkey(owner).answer(browser.get("/sign-in")))
    assert signed_in_as(browser)


def test_single_sign_on_is_left_to_the_provider(site, sso, owner):
    update_policy(COMMAND_LINE, site.tenant().id, {"requireFactor": "everyone"})
    sso.sign_in()
    assert signed_in_as(sso.browser) == "owner@example.com in Acme"
    assert by_password(site, site.browser(), owner).location.startswith(STEP)
