import time

import pytest
from click.testing import CliRunner

from portal.actions.audit import COMMAND_LINE
from portal.actions.notifications import password_mail
from portal.actions.people import accounts
from portal.actions.sign_in.passwords import set_password
from portal.actions.sign_in.policy import update_policy
from portal.actions.sign_in.tokens import create_token
from portal.base.errors import Conflict
from portal.cli import main
from portal.logic.sign_in.lifetimes import DAY, HOUR
from portal.models.assistants import Assistant, AssistantGrant, AssistantToken
from portal.models.notifications import ResetRequest
from portal.models.people import ApiToken
from portal.models.sign_in import PasswordLink
from tests.support.oauth_assistant import OAuthAssistant, connect_assistant, switch_on, works
from tests.support.people import PASSWORD, audited, sign_in, signed_in_as, use_link

PATH = "/admin/sign-in-policy"
REQUIRE = {"requireSso": True}


@pytest.fixture
def proven(sso, admin, owner):
    """An administrator has used single sign-on, and the owner has a password."""
    set_password(COMMAND_LINE, owner.user, PASSWORD)
    sso.sign_in("admin", email=admin.email)
    return sso


def test_it_can_be_required_only_once_an_administrator_has_used_it(sso, admin):
    sso.sign_in()
    assert admin.send("PATCH", PATH, REQUIRE).refusal == (409, "invalid_state")
    assert "must first sign in" in admin.browser().get(PATH).text
    sso.sign_in("admin", email=admin.email)
    assert sso.browser.submit(PATH, {"requireSso": "on"}).location == PATH
    assert admin.ok("GET", PATH)["requireSso"]
    assert len(audited("tenant.sign_in_policy_changed")) == 1


def test_requiring_it_ends_password_sessions_and_links_for_good(site, proven, admin, owner):
    by_password = site.browser()
    sign_in(by_password, owner.email)
    link = admin.ok("POST", f"/admin/users/{owner.user.id}/link")["url"]
    admin.ok("PATCH", PATH, REQUIRE)
    assert signed_in_as(by_password) is None
    refused = sign_in(site.browser(), owner.email)
    assert (refused.status_code, "requires single sign-on." in refused.text) == (403, True)
    proven.browser.submit("/account/end-sessions", {})
    assert signed_in_as(proven.browser)

    way_back = CliRunner().invoke(main, ["tenant", "set", "acme", "--no-require-sso"])
    assert way_back.exit_code == 0, way_back.output
    assert signed_in_as(by_password) is None
    assert use_link(site.browser(), link).status_code == 404
    sign_in(by_password, owner.email)
    assert signed_in_as(by_password)


def test_no_password_or_link_can_be_made_while_it_is_required(site, proven, admin, owner):
    admin.ok("PATCH", PATH, REQUIRE)
    user = f"/admin/users/{owner.user.id}"
    for path in (f"{user}/link", f"{user}/end-password", "/admin/invitations"):
        body = {} if path == "/admin/invitations" else None
        assert admin.send("POST", path, body).refusal == (409, "sso_required")
    assert admin.ok("POST", "/admin/users", {"email": "new@example.com"})["link"] is None
    invited = proven.browser.submit("/admin/users/invite", {"email": "other@example.com"})
    assert "can sign in with single sign-on" in proven.browser.get(invited.location).text
    with pytest.raises(Conflict):
        set_password(COMMAND_LINE, owner.user, PASSWORD)
    with pytest.raises(Conflict):
        accounts.add_user(COMMAND_LINE, site.tenant(), "third@example.com", password=PASSWORD)
    password_mail.answer_reset_request(ResetRequest.create(email=owner.email).id)
    assert PasswordLink.select().count() == 0


def test_host_administrators_and_other_tenants_keep_their_passwords(site, proven, admin, owner):
    set_password(COMMAND_LINE, site.person(owner.email, tenant="rival").user, PASSWORD)
    admin.ok("PATCH", PATH, REQUIRE)
    browser = site.browser()
    sign_in(browser, owner.email)
    assert signed_in_as(browser) == f"{owner.email} in Rival"
    site.person("first-host@example.com", is_host_admin=True)
    promoted = site.person("host@example.com").user
    use_link(browser := site.browser(), accounts.make_host_admin(COMMAND_LINE, promoted).url)
    assert signed_in_as(browser) == "host@example.com in Acme"
    accounts.demote_host_admin(COMMAND_LINE, promoted)
    assert signed_in_as(browser) is None


def test_the_provider_cannot_be_taken_away_while_it_is_required(proven, admin):
    admin.ok("PATCH", PATH, REQUIRE)
    assert admin.send("DELETE", "/admin/sso").refusal == (409, "sso_required")
    for change in ({"enabled": False}, {"clientId": "other"}):
        reply = admin.send("PUT", "/admin/sso", proven.settings | change)
        assert reply.refusal == (409, "sso_required")
    assert proven.save(clientSecret="a new one")["status"] == "ready"


def test_a_session_ends_at_the_cap_and_renewing_it_gains_no_time(site, admin, owner):
    set_password(COMMAND_LINE, owner.user, PASSWORD)
    sign_in(browser := site.browser(), owner.email)
    with browser.session_transaction() as session:
        session["began_at"] -= 2 * HOUR
    admin.ok("PATCH", PATH, {"sessionHours": 3})
    browser.submit("/account/end-sessions", {})
    assert signed_in_as(browser)
    admin.ok("PATCH", PATH, {"sessionHours": 2})
    assert signed_in_as(browser) is None
    for raised in (5, None):
        admin.ok("PATCH", PATH, {"sessionHours": raised})
        assert signed_in_as(browser) is None
    assert signed_in_as(owner.browser())


def test_the_cap_shortens_old_and_new_tokens_and_lifting_it_revives_none(admin, owner, outsider):
    for each in (owner, outsider):
        each.ok("GET", "/connections")
    aged = ApiToken.user.in_([owner.user.id, outsider.user.id])
    ApiToken.update(created_at=time.time() - 8 * DAY).where(aged).execute()
    admin.ok("PATCH", PATH, {"tokenDays": 7})
    for asked, given in ((None, 7 * DAY), (30 * DAY, 7 * DAY), (60, 60)):
        _, token = create_token(COMMAND_LINE, owner.user.tenant_id, None, "New", expires_in=asked)
        assert token.expires_at - token.created_at == pytest.approx(given)
    for path in ("/tokens", "/admin/applications"):
        page = admin.browser().get(path).text
        assert ("In 7 days" in page, "In 30 days" in page) == (True, False)
    admin.ok("PATCH", PATH, {"tokenDays": None})
    assert owner.send("GET", "/connections").refusal == (401, "unauthenticated")
    outsider.ok("GET", "/connections")


def test_the_cap_ends_old_grants_and_refreshing_does_not_pass_it(site, owner):
    old = connect_assistant(site, owner)
    Assistant.update(created_at=time.time() - DAY).execute()
    switch_on(site)
    assistant = OAuthAssistant(site)
    recent = assistant.connect(owner)
    Assistant.update(created_at=Assistant.created_at - DAY + 600).execute()
    update_policy(COMMAND_LINE, owner.user.tenant_id, {"grantDays": 1})
    assert (works(old), works(recent), len(audited("assistant.revoked"))) == (False, True, 1)
    assert assistant.refresh(recent).json["expires_in"] <= 600
    ends = [row.expires_at for model in (AssistantGrant, AssistantToken) for row in model.select()]
    assert max(ends) == pytest.approx(Assistant.get().created_at + DAY, abs=30, rel=0)


@pytest.mark.parametrize("typed", ["0", "337", "1.5", "soon", "9" * 30])
def test_a_bad_cap_is_refused_and_the_form_is_kept(admin, typed):
    reply = admin.browser().submit(PATH, {"sessionHours": typed, "tokenDays": "41"})
    assert (reply.status_code, 'value="41"' in reply.text) == (422, True)
    assert admin.ok("GET", PATH)["tokenDays"] is None
