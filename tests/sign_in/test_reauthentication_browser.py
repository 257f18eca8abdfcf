"""Proving who one is in a real browser: for a call, and for a form with a secret."""

from playwright.sync_api import expect

from portal.access.secrets import read_secret
from portal.access.sign_in.sso import provider_of, secret_location
from portal.actions.audit import COMMAND_LINE
from portal.actions.sign_in.passwords import set_password
from portal.models.calls import Call
from portal.models.people import User
from tests.support.browser import PHONE, check_page
from tests.support.factors import add_app, add_passkey, use_localhost, virtual_authenticator
from tests.support.people import PASSWORD
from tests.support.remote import tool


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_passkey_confirms_an_edited_call(site, live, owner, serve, worker, new_page):
    url, key = use_localhost(site), add_passkey(owner)
    remote = serve([tool("pay", {"type": "object", "properties": {"amount": {"type": "number"}}})])
    site.share(remote.url, rules=[{"tools": ["pay"], "then": "ask", "confirm": True}])
    call = owner.chat("mcp_shared").submit("pay", {"amount": 1000})
    page = new_page(viewport=PHONE)
    name, value = owner.session_cookie()
    page.context.add_cookies([{"name": name, "value": value, "url": url}])
    virtual_authenticator(page, key)
    page.goto(f"{url}/calls/{call['id']}")
    page.get_by_role("textbox", name="amount").fill("1234")
    button(page, "Approve and run").click()
    page.get_by_role("link", name="Go back").click()
    expect(page.get_by_role("textbox", name="amount")).to_have_value("1234")

    button(page, "Approve and run").click()
    expect(page.get_by_role("group", name="Arguments")).to_contain_text("1234")
    check_page(page)
    assert not remote.ran
    button(page, "Approve with a passkey").click()
    expect(page.get_by_role("heading", name="Result")).to_be_visible()
    assert (Call.get().arguments, Call.get().confirmed_with) == ({"amount": 1234}, "passkey")


def test_a_typed_secret_comes_back_from_the_provider(site, live, page, sso, owner):
    User.update(is_admin=True).where(User.id == owner.user.id).execute()
    set_password(COMMAND_LINE, owner.user, PASSWORD)
    add_app(owner)
    sso.save(**sso.provider.register(f"{live}/sso/acme/callback"))

    def allow(**claims):
        sso.provider.set_user("1", email=owner.email, email_verified=True, **claims)
        page.get_by_label("Subject").fill("1")
        button(page, "Allow").click()

    page.goto(f"{live}/sso/acme?next=/admin/sso")
    allow(auth_time=None)
    page.get_by_label("Groups claim").fill("teams")
    button(page, "Save").click()
    page.get_by_role("link", name="Go back").click()
    expect(page.get_by_label("Groups claim")).to_have_value("teams")

    page.get_by_label("Client secret").fill("a new one")
    button(page, "Save").click()
    button(page, "Confirm with single sign-on").click()
    allow(auth_time=1)
    expect(page.get_by_role("alert")).to_contain_text("did not have you sign in again")
    check_page(page)
    button(page, "Confirm with single sign-on").click()
    allow()
    expect(page.get_by_text("Single sign-on is saved.")).to_be_visible()
    saved = provider_of(site.tenant().id)
    assert (saved.groups_claim, read_secret(secret_location(saved)).value) == ("teams", "a new one")
