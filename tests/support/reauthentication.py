"""A session that is no longer recent, and the page that then asks who is there."""

from werkzeug.datastructures import MultiDict

from portal.web.forms.reauthentication import RECENT_SECONDS
from tests.support.html_forms import Page
from tests.support.single_sign_on import link_of, local


def aged(browser):
    with browser.session_transaction() as session:
        for key in session.keys() & {"began_at", "authenticated_at"}:
            session[key] -= RECENT_SECONDS + 1
    return browser


def is_asked(reply):
    return 'id="reauthentication"' in reply.text


def press(browser, reply, label="Confirm", **typed):
    button = next(b for b in Page(reply.request.url, reply.text).presses() if b.label == label)
    fields = [(name, value) for name, value in button.fields if name not in typed]
    return browser.post(button.address, data=MultiDict([*fields, *typed.items()]))


def through_provider(sso, browser, asked, subject="1", verb="Confirm", **claims):
    """The page that comes back from the provider. Without a subject, the person refuses there."""
    sso.url = link_of(press(browser, asked, f"{verb} with single sign-on"))
    if subject:
        sso.provider.set_user(subject, **claims)
    return browser.get(local(sso.provider.authorize(sso.url, sub=subject)))
