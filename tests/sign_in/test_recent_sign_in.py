"""Forms that need a recent sign-in."""

import copy
import re
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from portal.access.secrets import read_secret
from portal.access.sign_in.sso import provider_of, secret_location
from portal.actions.audit import COMMAND_LINE
from portal.actions.sign_in.passwords import set_password
from portal.actions.sign_in.sessions import FAILURES_FOR_EMAIL_FROM_NETWORK
from portal.logic.notifications.webhooks import SETTLED
from portal.models.connections import Connection
from portal.models.notifications import Webhook
from portal.models.people import User
from portal.models.sign_in import SsoAttempt
from portal.web.pages.routing import PAGES
from tests.support.factors import add_app, add_passkey, use_localhost
from tests.support.html_forms import is_confirmation
from tests.support.people import PASSWORD, audited, hidden, signed_in_as
from tests.support.reauthentication import aged, is_asked, press, through_provider

ALWAYS = """
    /tokens /admin/applications
    /account/factors /account/factors/remove /account/factors/recovery-codes
    /admin/users/<user_id>/reset-factors
    /admin/directory /admin/directory/merge
    /admin/mail/invitations
    /admin/secrets/enter /admin/secrets/<secret_id>/delete
    /admin/service-accounts /admin/service-accounts/<account_id>
    /admin/service-accounts/<account_id>/tokens /admin/service-accounts/<account_id>/replace
    /admin/sign-in-policy /admin/sso /admin/sso/remove
    /admin/tenants /admin/tenants/<slug>/administrators
    /admin/users/invite /admin/users/invitations
    /admin/users/<user_id>/email /admin/users/<user_id>/link /admin/users/<user_id>/mail-link
    /admin/users/<user_id>/end-password /admin/users/<user_id>/promote /admin/users/<user_id>/unlink
    /admin/webhooks /admin/webhooks/<webhook_id> /admin/webhooks/<webhook_id>/secret
"""
SOMETIMES = "/account/password /admin/connections/_new /admin/connections/<slug>/edit"
HOOK = {"url": "http://127.0.0.1:9/hush", "events": SETTLED, "form_id": "1"}


@pytest.fixture
def browser(admin):
    set_password(COMMAND_LINE, admin.user, PASSWORD)
    return aged(admin.browser())


@pytest.fixture
def by_sso(sso, owner):
    User.update(is_admin=True).where(User.id == owner.user.id).execute()
    sso.sign_in()
    return aged(sso.browser)


def test_these_forms_and_no_others_need_it(site):
    person = site.person("host@example.com", is_admin=True, is_host_admin=True)
    add_app(person)
    host = aged(person.browser())
    declared = {path: view.recent for path, _, view, _ in PAGES if view.recent}
    assert sorted(declared) == sorted(f"{ALWAYS} {SOMETIMES}".split())
    for path in declared:
        assert is_asked(host.submit(re.sub("<.*?>", "x", path), {"hostSecret": "x"})), path


@pytest.mark.parametrize(
    ("typed", "asks"),
    [
        ({}, False),
        ({"secretHeaders": "X-Key: "}, False),
        ({"hostSecret": "hush", "step": "discover"}, False),
        ({"secretHeaders": "X-Old: \r\nX-Key: hush"}, True),
        ({"oauthClientSecret": "hush"}, True),
        ({"clientKey": "hush"}, True),
        ({"carried": "from an earlier step"}, True),
    ],
)
def test_a_shared_connection_needs_it_to_save_a_secret(browser, typed, asks):
    assert is_asked(browser.submit("/admin/connections/_new", typed)) is asks
    assert not Connection.select().exists()


def test_a_password_lets_the_form_act_once_and_lasts_a_while(browser):
    asked = browser.submit("/admin/webhooks", HOOK)
    assert "hush" not in asked.text and not Webhook.select().exists()
    wrong = press(browser, asked, current="another password")
    assert (wrong.status_code, is_asked(wrong)) == (422, True)
    assert not Webhook.select().exists()

    impatient = copy.deepcopy(browser._cookies)
    done = press(browser, wrong, current=PASSWORD)
    browser._cookies = impatient
    for again in (wrong, asked):
        assert press(browser, again, current=PASSWORD).location == done.location
    assert [each.url for each in Webhook.select()] == [HOOK["url"]]
    assert [outcome for *_, outcome in audited("user.signed_in")] == ["denied", "ok"]
    assert browser.submit("/admin/webhooks", HOOK | {"form_id": "2"}).status_code == 303


def test_someone_with_a_factor_needs_it_too(browser, admin):
    app, asked = add_app(admin), browser.submit("/admin/webhooks", HOOK)
    for typed in (
        {"current": PASSWORD},
        {"code": app.code()},
        {"current": PASSWORD, "code": app.wrong_code()},
        {"current": PASSWORD, "passkey": "{}"},
    ):
        assert press(browser, asked, **typed).status_code == 422
    assert not Webhook.select().exists()

    # The second click has the used code, and the cookie from before the first.
    typed, impatient = {"current": PASSWORD, "code": app.code()}, copy.deepcopy(browser._cookies)
    done = press(browser, asked, **typed)
    browser._cookies = impatient
    assert press(browser, asked, **typed).location == done.location
    assert Webhook.select().count() == 1


def test_a_passkey_is_enough(site, admin):
    use_localhost(site)
    set_password(COMMAND_LINE, admin.user, PASSWORD)
    browser, key = aged(admin.browser()), add_passkey(admin)
    asked = browser.submit("/admin/webhooks", HOOK)
    assert press(browser, asked, **key.answer(asked)).status_code == 303


def test_without_a_factor_the_password_form_is_its_own_proof(browser):
    new = dict.fromkeys(("password", "repeat"), "another long password")
    assert browser.submit("/account/password", new | {"current": PASSWORD}).status_code == 303


def test_guesses_are_limited(browser):
    asked = browser.submit("/admin/webhooks", HOOK)
    for _ in range(FAILURES_FOR_EMAIL_FROM_NETWORK):
        press(browser, asked, current="a guess")
    assert press(browser, asked, current=PASSWORD).status_code == 429
    assert not Webhook.select().exists()


def test_it_comes_before_or_after_a_confirmation(browser, admin):
    hook = admin.ok("POST", "/admin/webhooks", {"url": HOOK["url"]})
    asked = browser.submit(f"/admin/webhooks/{hook['id']}/secret")
    review = press(browser, asked, current=PASSWORD)
    assert is_confirmation(review)
    asked = aged(browser).answer(review)
    done = press(browser, asked, current=PASSWORD)
    assert "data-secret" in browser.get(done.location).text


def test_a_form_is_carried_only_for_its_own_address_and_browser(browser, admin):
    asked = browser.submit("/admin/webhooks", HOOK)
    held = {name: hidden(asked, name) for name in ("held_form", "purpose")} | {"current": PASSWORD}
    assert browser.submit("/admin/sign-in-policy", held).status_code == 422
    assert aged(admin.browser()).submit("/admin/webhooks", held).status_code == 422
    assert not Webhook.select().exists()


def test_a_secret_survives_the_trip_to_the_provider(sso, by_sso, site):
    form = sso.settings | {"clientSecret": "a new one", "groups": "", "enabled": "on"}
    form |= {"scopes": "openid email", "emailClaim": "email", "groupsClaim": "groups"}
    asked = by_sso.submit("/admin/sso", form)
    assert 'type="password"' not in asked.text
    back = through_provider(sso, by_sso, asked)
    query = dict(parse_qsl(urlsplit(sso.url).query))
    assert (query["prompt"], query["max_age"]) == ("login", "0")
    assert "a new one" not in f"{back.text} {list(SsoAttempt.select().dicts())}"
    done = press(by_sso, back, "Continue")
    assert (by_sso.answer(done) if is_confirmation(done) else done).status_code == 303
    assert read_secret(secret_location(provider_of(site.tenant().id))).value == "a new one"


@pytest.mark.parametrize(
    ("at_provider", "message"),
    [
        ({"subject": "2", "email": "admin@example.com", "email_verified": True}, "someone else"),
        ({"auth_time": time.time() - 300}, "did not have you sign in again"),
        ({"subject": ""}, "access_denied"),
    ],
)
def test_a_refusal_at_the_provider_keeps_the_form(sso, by_sso, at_provider, message):
    back = through_provider(sso, by_sso, by_sso.submit("/admin/webhooks", HOOK), **at_provider)
    refused = press(by_sso, back, "Continue")
    assert refused.status_code == 403 and message in refused.text
    assert not Webhook.select().exists()
    assert signed_in_as(by_sso) == "owner@example.com in Acme"
    press(by_sso, through_provider(sso, by_sso, refused), "Continue")
    assert Webhook.get().url == HOOK["url"]


def test_a_provider_that_omits_auth_time_can_confirm_a_form(sso, by_sso):
    back = through_provider(sso, by_sso, by_sso.submit("/admin/webhooks", HOOK), auth_time=None)
    press(by_sso, back, "Continue")
    assert Webhook.get().url == HOOK["url"]


def test_the_trip_proves_one_form_once_and_signs_nobody_in(sso, by_sso):
    back = through_provider(sso, by_sso, by_sso.submit("/admin/webhooks", HOOK))
    state = hidden(back, "sso_state")
    assert by_sso.get(f"/sso/acme/finish?state={state}").location == "/"

    def with_that_proof(path):
        asked = by_sso.submit(path, HOOK | {"form_id": "2"})
        held = {name: hidden(asked, name) for name in ("held_form", "purpose")}
        return by_sso.submit(path, held | {"sso_state": state})

    assert is_asked(with_that_proof("/admin/directory"))
    assert press(by_sso, back, "Continue").status_code == 303
    aged(by_sso)
    assert is_asked(with_that_proof("/admin/webhooks"))


@pytest.mark.parametrize(("age", "asks"), [(0, False), (3600, True), (None, True)])
def test_a_single_sign_on_is_as_recent_as_the_provider_says(sso, by_sso, age, asks):
    sso.sign_in(auth_time=None if age is None else int(time.time()) - age)
    assert is_asked(sso.browser.submit("/admin/webhooks", HOOK)) is asks


def test_a_password_is_no_proof_where_single_sign_on_is_required(sso, owner):
    User.update(is_admin=True).where(User.id == owner.user.id).execute()
    set_password(COMMAND_LINE, owner.user, PASSWORD)
    sso.sign_in()
    sso.admin.ok("PATCH", "/admin/sign-in-policy", {"requireSso": True})
    asked = aged(sso.browser).submit("/admin/webhooks", HOOK)
    held = {name: hidden(asked, name) for name in ("held_form", "purpose")}
    assert sso.browser.submit("/admin/webhooks", held | {"current": PASSWORD}).status_code == 403
    assert not Webhook.select().exists()
