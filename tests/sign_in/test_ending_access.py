"""Ending a password, a sign-on link, a session or an administrator ends what rested on it."""

import pytest

from portal.access.actor import load_actor
from portal.actions.audit import COMMAND_LINE
from portal.actions.sign_in.factors import replace_recovery_codes
from portal.actions.sign_in.password_links import end_password, issue_link
from portal.actions.sign_in.passwords import change_password, set_password, sign_out_elsewhere
from portal.actions.sign_in.tokens import create_token
from portal.base.errors import Unauthenticated
from portal.base.queue.long_polls import wait_for
from portal.models.notifications import PushSubscription
from portal.models.people import ApiToken
from portal.models.sign_in import SsoAttempt, SsoIdentity
from tests.support.people import PASSWORD, sign_in, signed_in_as, use_link
from tests.support.push_service import PushService
from tests.support.single_sign_on import GROUPS

NEW = "another long password"


def token_works(person):
    return person.send("GET", "/connections").status == 200


@pytest.mark.parametrize("form", ["reset", "change"])
@pytest.mark.parametrize(
    ("fields", "kept"),
    [
        ({}, False),
        ({"tokens_listed": "", "end_tokens": "on"}, False),
        ({"tokens_listed": ""}, True),
    ],
)
def test_a_new_password_ends_tokens_unless_they_are_unticked(site, owner, form, fields, kept):
    set_password(COMMAND_LINE, owner.user, PASSWORD)
    link, browser = issue_link(COMMAND_LINE, owner.user).url, owner.browser()
    assert "Revoke my 1 API token" in browser.get(link if form == "reset" else "/account").text
    if form == "reset":
        reply = use_link(browser, link, NEW, **fields)
    else:
        typed = {"current": PASSWORD, "password": NEW, "repeat": NEW}
        reply = browser.submit("/account/password", typed | fields)
    assert (reply.status_code, token_works(owner)) == (303, kept)


def test_ending_a_password_ends_tokens(admin, owner):
    set_password(COMMAND_LINE, owner.user, PASSWORD)
    admin.ok("POST", f"/admin/users/{owner.user.id}/end-password")
    assert (token_works(owner), token_works(admin)) == (False, True)


def test_unlinking_leaves_the_former_holder_nothing(sso, site, admin, owner):
    set_password(COMMAND_LINE, owner.user, PASSWORD)
    sso.sign_in(groups=["staff"])
    admin.browser().submit(f"/admin/users/{owner.user.id}/unlink")
    assert (signed_in_as(sso.browser), token_works(owner)) == (None, False)
    assert sign_in(site.browser(), owner.email).status_code == 403
    assert owner.actor.roles == {"Employee"}


@pytest.mark.parametrize("changed", [None, "issuer", "clientId"])
def test_ending_every_link_ends_what_rested_on_them(sso, admin, owner, teammate, changed):
    sso.sign_in(groups=["staff"])
    unlinked = teammate.browser()
    sso.save(trustEmails=True)
    assert token_works(owner) and "Staff" in owner.actor.roles
    if changed:
        admin.ok("PUT", "/admin/sso", sso.settings | {changed: sso.settings[changed] + "/other"})
    else:
        admin.ok("DELETE", "/admin/sso")
    assert signed_in_as(unlinked) and not signed_in_as(sso.browser)
    assert token_works(teammate) and not token_works(owner)
    assert owner.actor.roles == {"Employee"}


@pytest.mark.parametrize(
    ("groups", "known", "kept"),
    [(["temps"], True, False), (["temps", "staff"], True, True), (["staff"], False, False)],
)
def test_a_deleted_line_takes_its_role_from_its_members(sso, owner, groups, known, kept):
    sso.save(groups=[*GROUPS, {"group": "temps", "role": "Staff"}])
    sso.sign_in(groups=groups)
    if not known:
        SsoIdentity.update(group_names=None).execute()
    sso.save(groups=GROUPS)
    assert ("Staff" in owner.actor.roles) == kept


def test_signing_out_removes_that_browsers_device_even_in_a_later_session(owner, serve):
    push, here, elsewhere = PushService(serve()), owner.browser(), owner.browser()
    push.subscribe(elsewhere, endpoint=f"{push.server.url}/elsewhere")
    other = PushSubscription.get()
    push.subscribe(here)
    here.set_cookie(*owner.session_cookie())
    here.submit("/sign-out")
    assert list(PushSubscription.select()) == [other]


@pytest.mark.parametrize("removal", ["end-application-tokens", "delete"])
def test_a_removed_administrators_application_tokens_are_shown_and_can_be_ended(
    site, admin, removal
):
    leaver, browser = site.person("leaver@example.com", is_admin=True), admin.browser()
    path = f"/admin/users/{leaver.user.id}"
    for maker, name in ((leaver, "Helpdesk bot"), (admin, "Chat")):
        maker.ok("POST", "/admin/applications", {"name": name})
    browser.submit(f"{path}/disable")
    assert "Helpdesk bot" in browser.get(path).text
    assert "Helpdesk bot" in browser.submit(f"{path}/delete", {"end_tokens": "on"}, False).text
    assert browser.get("/admin/applications").text.count("No longer an administrator") == 1
    browser.submit(f"{path}/{removal}", {"end_tokens": "on"})
    assert [token.name for token in ApiToken.select().where(ApiToken.user.is_null())] == ["Chat"]


def test_a_token_whose_maker_was_deleted_before_the_upgrade_is_marked(admin):
    admin.ok("POST", "/admin/applications", {"name": "Helpdesk bot"})
    issued = ApiToken.update(creator_id=None, created_by="leaver@example.com")
    issued.where(ApiToken.user.is_null()).execute()
    assert "No longer an administrator" in admin.browser().get("/admin/applications").text


def test_a_request_under_way_makes_no_token_after_the_password_has_ended(owner):
    under_way = owner.actor
    end_password(COMMAND_LINE, owner.user)
    with pytest.raises(Unauthenticated):
        create_token(under_way, under_way.tenant.id, under_way.user, "Late")
    assert not ApiToken.select().exists()


@pytest.mark.parametrize(
    "change",
    [
        sign_out_elsewhere,
        replace_recovery_codes,
        lambda actor: change_password(actor, PASSWORD, NEW, None, keep_tokens=True),
    ],
)
def test_a_request_under_way_changes_nothing_after_its_session_has_ended(owner, change):
    set_password(COMMAND_LINE, owner.user, PASSWORD)
    under_way = load_actor(owner.user.id)
    sign_out_elsewhere(load_actor(owner.user.id))
    with pytest.raises(Unauthenticated):
        change(under_way)


@pytest.mark.parametrize("ending", ["/admin/users/{}/sso-identity", "/admin/sso"])
def test_a_sign_on_that_is_checked_but_not_collected_ends_with_the_link(sso, admin, owner, ending):
    callback = sso.come_back()
    finish = sso.browser.get(callback).location
    attempt = wait_for(SsoAttempt.get().id, 30, SsoAttempt.get, lambda row: row.status == "done")
    assert attempt.user_id == owner.user.id
    admin.ok("DELETE", ending.format(owner.user.id))
    assert "expired" in sso.refusal(sso.browser.get(finish))
