"""Adding, requiring, removing and resetting second factors."""

import re
import time

import pytest
from click.testing import CliRunner

from portal.access.sign_in.factors import factors_of, passkey_host, passkey_origin
from portal.access.sign_in.policy import requires_factor
from portal.actions.audit import COMMAND_LINE
from portal.actions.key_rotation import rotate_keys
from portal.actions.people import accounts
from portal.actions.sign_in import factors, password_links
from portal.actions.sign_in.passwords import set_password
from portal.actions.sign_in.policy import update_policy
from portal.base.crypto import keys
from portal.base.database import database
from portal.cli import main
from portal.models.notifications import Delivery
from portal.models.people import Tenant
from portal.models.sign_in import Factor
from tests.support.factors import (
    PRESENT,
    Passkey,
    add_app,
    add_passkey,
    add_recovery_codes,
    app_key,
    code_at,
    use_localhost,
)
from tests.support.mailbox import Mailbox
from tests.support.people import PASSWORD, audited, race, sign_in, signed_in_as
from tests.support.programs import eventually

PAGE, STEP = "/account/factors", "/sign-in/factor"
OWNER = "owner@example.com in Acme"


@pytest.fixture(autouse=True)
def _passwords(site, owner, admin):
    use_localhost(site)
    for person in (owner, admin):
        set_password(COMMAND_LINE, person.user, PASSWORD)


def require(site, who):
    update_policy(COMMAND_LINE, site.tenant().id, {"requireFactor": who})


def at_second_step(site, person):
    browser = site.browser()
    assert sign_in(browser, person.email).location.startswith(STEP)
    return browser


def enrol_app(browser, path=PAGE):
    secret = app_key(browser.get(path).text)
    return secret, browser.submit(path, {"code": code_at(secret, time.time())})


def recovery_codes(browser, reply):
    return re.findall(r"\b(?:[0-9a-f]{5}-){3}[0-9a-f]{5}\b", browser.get(reply.location).text)


def by_passkey(site, key, **options):
    browser = site.browser()
    browser.submit("/sign-in/passkey", key.answer(browser.get("/sign-in"), **options))
    return signed_in_as(browser)


def test_a_first_factor_ends_other_sessions_and_is_stored_unreadably(site, owner):
    browser, other = owner.browser(), owner.browser()
    assert app_key(browser.get(PAGE).text) == app_key(browser.get(PAGE).text)
    assert browser.submit(PAGE, {"code": "12"}).status_code == 422
    secret, reply = enrol_app(browser)
    made = recovery_codes(browser, reply)
    assert len(set(made)) == 10 and not recovery_codes(browser, reply)
    assert (signed_in_as(browser), signed_in_as(other)) == (OWNER, None)
    tables = (database.execute_sql(f'SELECT * FROM "{name}"') for name in database.get_tables())
    stored = repr([list(rows) for rows in tables])
    assert not any(each in stored for each in (secret, *made, made[0].replace("-", "")))

    keys.add_to_file()
    assert rotate_keys()["rotated"]
    browser = at_second_step(site, owner)
    used = code_at(secret, factors_of(owner.user)[0].counter * 30)
    assert "already used" in browser.submit(STEP, {"code": used}).text
    browser.submit(STEP, {"code": code_at(secret, time.time() + 30)})
    assert signed_in_as(browser) == OWNER


def test_a_sign_in_is_recorded_only_once_it_is_whole(site, owner):
    app, browser = add_app(owner), at_second_step(site, owner)
    assert not audited("user.signed_in") and not owner.actor.user.last_sign_in_at
    assert browser.submit(f"{STEP}?next=//example.org", {"code": app.code()}).location == "/"
    assert len(audited("user.signed_in")) == 1


def test_signing_in_again_gives_no_more_guesses(site, owner):
    app = add_app(owner)
    replies = [
        at_second_step(site, owner).submit(STEP, {"code": app.wrong_code()}) for _ in range(6)
    ]
    assert [reply.status_code for reply in replies] == [422] * 5 + [429]


@pytest.mark.parametrize("change", ["disabled", "new password", "too late", "sso required"])
def test_a_half_finished_sign_in_ends(site, owner, change):
    app, browser = add_app(owner), at_second_step(site, owner)
    if change == "disabled":
        accounts.set_disabled(COMMAND_LINE, owner.user, True)
    elif change == "new password":
        set_password(COMMAND_LINE, owner.user, "another long password")
    elif change == "sso required":
        Tenant.update(sso_required=True).execute()
    else:
        with browser.session_transaction() as session:
            session["pending"] = session["pending"] | {"until": time.time()}
    assert browser.submit(STEP, {"code": app.code()}).location.startswith("/sign-in?")
    assert not audited("user.signed_in")


def test_a_password_cannot_add_a_factor_beside_an_existing_one(site, owner):
    require(site, "everyone")
    thief, browser = at_second_step(site, owner), at_second_step(site, owner)
    answer = Passkey().answer(thief.get(STEP))
    enrol_app(browser, STEP)
    for each in (thief, at_second_step(site, owner)):
        each.submit(STEP, answer)
        assert signed_in_as(each) is None
    assert [factor.kind for factor in factors_of(owner.user)] == ["authenticator app"]


def test_of_two_first_factors_at_once_one_is_added(owner):
    actors, code = [owner.actor, owner.actor], code_at("A" * 32, time.time())
    adds = [lambda actor=actor: factors.add_app(actor, "A" * 32, code) for actor in actors]
    assert race(*adds) == ["ok", "unauthenticated"]


def test_a_passkey_alone_opens_only_what_a_password_could(site, owner):
    browser, key = owner.browser(), Passkey()
    assert browser.submit(PAGE, key.answer(browser.get(PAGE), flags=PRESENT)).status_code == 422
    assert browser.submit(PAGE, key.answer(browser.get(PAGE))).status_code == 303
    assert browser.submit(PAGE, key.answer(browser.get(PAGE))).status_code == 409
    assert by_passkey(site, key) == OWNER
    assert by_passkey(site, key, flags=PRESENT) is None
    assert by_passkey(site, Passkey()) is None
    answer = key.answer(site.browser().get("/sign-in"))
    replies = [site.browser().submit("/sign-in/passkey", answer) for _ in range(2)]
    assert [reply.status_code for reply in replies] == [303, 403]
    for column in ("sso_required", "suspended"):
        Tenant.update({column: True}).execute()
        assert by_passkey(site, key) is None
        Tenant.update({column: False}).execute()
    password_links.end_password(COMMAND_LINE, owner.user)
    assert by_passkey(site, key) is None
    assert [entry[3] for entry in audited("user.signed_in")].count("ok") == 2


@pytest.mark.parametrize(
    ("url", "bind", "required", "host"),
    [
        ("", "127.0.0.1", False, ""),
        ("http://[::1]:8000", "::1", False, ""),
        ("http://localhost:8000", "127.0.0.1", False, "localhost"),
        ("", "0.0.0.0", True, ""),
        ("https://192.0.2.1", "127.0.0.1", True, ""),
        ("http://portal.example", "127.0.0.1", True, ""),
        ("https://127.0.0.1.example:443", "127.0.0.1", True, "127.0.0.1.example"),
    ],
)
def test_the_address_decides_about_host_administrators_and_passkeys(
    site, admin, url, bind, required, host
):
    person = site.person("host@example.com", is_host_admin=True)
    site.configure(public_url=url, bind=bind)
    assert (requires_factor(person.actor), requires_factor(admin.actor)) == (required, False)
    assert passkey_host() == host and not passkey_origin().endswith(":443")


def test_a_host_administrator_from_before_is_led_through_enrolling(site):
    host = site.person("host@example.com", is_host_admin=True)
    set_password(COMMAND_LINE, host.user, PASSWORD)
    browser = host.browser()
    with browser.session_transaction() as session:
        del session["by_factor"]
    assert signed_in_as(browser)
    site.configure(public_url="http://192.0.2.1")
    assert signed_in_as(browser) is None
    page = browser.get(sign_in(browser, host.email).location)
    assert "Passkeys do not work here" in page.text
    assert len(recovery_codes(browser, enrol_app(browser, STEP)[1])) == 10
    assert signed_in_as(browser)


def test_the_policy_and_a_new_role_end_sessions_without_a_factor(site, owner, admin):
    app, proved, plain = add_app(admin), at_second_step(site, admin), owner.browser()
    proved.submit(STEP, {"code": app.code()})
    proved.submit("/admin/sign-in-policy", {"requireFactor": "administrators"})
    assert admin.ok("GET", "/admin/sign-in-policy")["requireFactor"] == "administrators"
    assert signed_in_as(proved) and signed_in_as(plain)
    accounts.update_user(COMMAND_LINE, owner.user, admin=True)
    assert signed_in_as(plain) is None
    proved.submit("/account/end-sessions")
    assert signed_in_as(proved)


def test_the_last_factor_stays_while_one_is_required(site, owner):
    browser = owner.browser()
    old = recovery_codes(browser, enrol_app(browser)[1])
    enrol_app(browser)
    (app,) = factors_of(owner.user)
    new = recovery_codes(browser, browser.submit(f"{PAGE}/recovery-codes"))
    tries = [at_second_step(site, owner).submit(STEP, {"code": each[0]}) for each in (old, new)]
    assert [reply.status_code for reply in tries] == [422, 303]
    require(site, "everyone")
    assert browser.submit(f"{PAGE}/remove", {"factor": app.id}).status_code == 409
    require(site, "nobody")
    assert browser.submit(f"{PAGE}/remove", {"factor": app.id}).status_code == 303
    assert not Factor.select().exists() and signed_in_as(browser)
    require(site, "everyone")
    assert signed_in_as(browser) is None


def test_a_second_click_on_a_removal_does_not_sign_out(site, owner):
    add_passkey(owner)
    browser, impatient = owner.browser(), site.browser()
    form = {"factor": Factor.get().id, "form_id": "1"}
    asked = browser.submit(f"{PAGE}/remove", form, confirm=False)
    impatient.set_cookie("portal", browser.get_cookie("portal").value)
    assert [each.answer(asked).location for each in (browser, impatient)] == [PAGE, PAGE]
    assert signed_in_as(impatient) and len(audited("user.factor_removed")) == 1


def test_no_one_removes_anothers_factor_from_their_own_page(owner, admin):
    add_app(owner)
    reply = admin.browser().submit(f"{PAGE}/remove", {"factor": Factor.get().id})
    assert reply.status_code == 404 and factors_of(owner.user)


def test_changes_are_audited_and_mailed(site, owner, admin, worker, tmp_path):
    with Mailbox(tmp_path, "smtp") as mailbox:
        site.configure(**mailbox.settings)
        browser = owner.browser()
        enrol_app(browser)
        browser.submit(PAGE, Passkey().answer(browser.get(PAGE)))
        browser.submit(f"{PAGE}/remove", {"factor": factors_of(owner.user)[0].id})
        admin.browser().submit(f"/admin/users/{owner.user.id}/reset-factors")
        eventually(lambda: Delivery.select().where(Delivery.status == "delivered").count() == 4)
    assert [entry[:2] for entry in audited("user.factor")] == [
        *[(owner.email, "user.factor_added")] * 2,
        (owner.email, "user.factor_removed"),
        (admin.email, "user.factors_reset"),
    ]
    assert {each.user_id for each in Delivery.select()} == {owner.user.id}
    assert Delivery.select().where(Delivery.body.contains("An administrator removed")).count() == 1
    assert not Factor.select().exists() and signed_in_as(browser) is None


def test_who_may_reset(site, owner, admin, outsider):
    host = site.person("host@example.com", is_host_admin=True)
    for person in (owner, admin, host):
        add_passkey(person)
    for by, whose, status in [
        (admin, host, 403), (admin, admin, 409), (outsider, owner, 404), (owner, admin, 403),
        (admin, owner, 204), (admin, owner, 409), (host, admin, 204),
    ]:  # fmt: skip
        assert by.send("DELETE", f"/admin/users/{whose.user.id}/factors").status == status


def test_promotion_removes_factors_that_a_tenants_administrator_could_have_added(owner):
    add_passkey(owner)
    add_recovery_codes(owner)
    accounts.make_host_admin(COMMAND_LINE, owner.user)
    assert not Factor.select().exists() and audited("user.factors_reset")


def test_commands_set_the_policy_and_rescue_the_last_administrator(site, admin):
    add_passkey(admin)
    for words in (
        "tenant set acme --require-factor everyone",
        f"user reset-factors acme {admin.email}",
    ):
        result = CliRunner().invoke(main, words)
        assert result.exit_code == 0, result.output
    browser = at_second_step(site, admin)
    enrol_app(browser, STEP)
    assert signed_in_as(browser)
    assert audited("user.factors_reset")[0][0] == "command line"
