"""Second factors in Chromium, with its virtual authenticator."""

import time

import pytest
from playwright.sync_api import expect

from portal.actions.audit import COMMAND_LINE
from portal.actions.sign_in.passwords import set_password
from portal.actions.sign_in.policy import update_policy
from tests.support.browser import check_page, confirm, submit_sign_in
from tests.support.factors import code_at, use_localhost, virtual_authenticator
from tests.support.oauth_assistant import OAuthAssistant, switch_on
from tests.support.people import PASSWORD


@pytest.fixture(autouse=True)
def _required(site, owner):
    set_password(COMMAND_LINE, owner.user, PASSWORD)
    update_policy(COMMAND_LINE, site.tenant().id, {"requireFactor": "everyone"})


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).first.click()


def enter(page, label, text):
    page.get_by_label(label).fill(text)
    with page.expect_navigation():
        page.get_by_label(label).press("Enter")


def start_again(page):
    page.context.clear_cookies()
    page.goto("/account/factors")


def test_enrolling_signing_in_losing_the_device_and_recovering(site, live, owner, new_page):
    page = new_page(base_url=use_localhost(site))
    lose_device = virtual_authenticator(page)
    signed_in = page.get_by_role("heading", name="Second factors", exact=True)
    switch_on(site)
    consent = OAuthAssistant(site).authorization_path()
    page.goto(consent)
    submit_sign_in(page, owner.email, PASSWORD)
    check_page(page)
    enter(page, "Name of the new passkey", "Old <phone>")
    recovery_codes = page.locator("[data-secret]").inner_text().split("\n")
    assert len(recovery_codes) == 10
    check_page(page)
    page.get_by_role("link", name="I have saved them").click()
    page.wait_for_url(site.url + consent)

    start_again(page)
    press(page, "Use a passkey")
    expect(signed_in).to_be_visible()
    start_again(page)
    submit_sign_in(page, owner.email, PASSWORD)
    press(page, "Use a passkey")
    expect(signed_in).to_be_visible()

    lose_device()
    start_again(page)
    submit_sign_in(page, owner.email, PASSWORD)
    page.get_by_role("button", name="Use a passkey").click()
    expect(page.get_by_text("No passkey was used")).to_be_visible()
    check_page(page)
    enter(page, "Recovery code", recovery_codes[0])
    expect(page.get_by_text("You have 9 unused codes")).to_be_visible()
    press(page, "Add a passkey")
    press(page, "Remove")
    expect(page.locator("#confirmation")).to_contain_text("Old <phone>")
    confirm(page)
    expect(page.get_by_role("button", name="Remove")).to_have_count(1)

    start_again(page)
    submit_sign_in(page, owner.email, PASSWORD)
    enter(page, "Recovery code", recovery_codes[0])
    expect(page.get_by_text("was already used")).to_be_visible()
    press(page, "Use a passkey")
    expect(signed_in).to_be_visible()


def test_at_an_ip_address_an_app_is_the_factor(live, owner, new_page):
    page = new_page(base_url=live)
    start_again(page)
    expect(page.get_by_role("button", name="Use a passkey")).to_have_count(0)
    submit_sign_in(page, owner.email, PASSWORD)
    expect(page.get_by_text("Passkeys do not work here")).to_be_visible()
    secret = page.locator("[data-app-key]").inner_text()
    enter(page, "Code from the app", "12345")
    expect(page.get_by_text("not the current code")).to_be_visible()
    check_page(page)
    enter(page, "Code from the app", code_at(secret, time.time()))
    start_again(page)
    submit_sign_in(page, owner.email, PASSWORD)
    enter(page, "Code", code_at(secret, time.time() + 30))
    expect(page.get_by_role("heading", name="Second factors", exact=True)).to_be_visible()
