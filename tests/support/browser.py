"""Chromium, driven by Playwright, with the checks that every page must pass."""

import re
from contextlib import contextmanager
from pathlib import Path

AXE = Path(__file__).parents[1] / "node_modules" / "axe-core" / "axe.min.js"
DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 740}

# Chromium logs a refused form or a missing page as an error, though the page handled it.
_REFUSAL = re.compile(r"Failed to load resource: the server responded with a status of 4\d\d")
# A page goes on polling while the test stops its server.
_POLL = re.compile(r"/live\?|/approvals/count$")

_RUN_AXE = """async () => (await axe.run({resultTypes: ["violations"]})).violations.map(
    (each) => `${each.id} (${each.impact}): ${each.nodes.slice(0, 3).map((node) => node.html)}`
)"""


@contextmanager
def watched_context(browser, **options):
    """A browser profile of its own. Fails on leaving if a page logged or threw an error."""
    context = browser.new_context(**{"viewport": DESKTOP, "locale": "en-GB", **options})
    context.set_default_timeout(30_000)
    errors = []

    def note(message):
        url = message.location.get("url", "")
        refused = _REFUSAL.match(message.text) and "/static/" not in url
        outlived = "net::ERR_" in message.text and _POLL.search(url)
        if message.type == "error" and not (refused or outlived):
            errors.append(f"{url}: {message.text}")

    context.on("console", note)
    context.on("weberror", lambda thrown: errors.append(str(thrown.error)))
    try:
        yield context
    finally:
        context.close()
    assert not errors, "\n".join(errors)


def sign_in(page, base_url, email, password):
    page.goto(f"{base_url}/sign-in")
    submit_sign_in(page, email, password)


def submit_sign_in(page, email, password):
    page.locator("input[name=email]").fill(email)
    page.locator("input[name=password]").fill(password)
    with page.expect_navigation():
        page.locator("input[name=password]").press("Enter")


def confirm(page):
    """Say yes in the dialog that a button with a confirmation opens."""
    with page.expect_navigation():
        page.locator("#confirm [value=yes]").click()


def page_faults(page):
    """What axe-core finds in light and in dark at 375 px, and any sideways scroll."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    faults = []
    for scheme, size in (("dark", PHONE), ("light", DESKTOP)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        faults += [f"{scheme}: {violation}" for violation in page.evaluate(_RUN_AXE)]
        if (width := page.evaluate("document.documentElement.scrollWidth")) > size["width"]:
            faults.append(f"{width} px wide in a window of {size['width']} px")
    return faults


def check_page(page):
    faults = page_faults(page)
    assert not faults, "\n".join([page.url, *faults])


def screenshots(page, stem):
    """Save STEM-phone.png, STEM-dark.png and STEM-light.png, for a person to look at."""
    views = (("phone", "light", PHONE), ("dark", "dark", DESKTOP), ("light", "light", DESKTOP))
    for name, scheme, size in views:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        # A window as tall as the page, so that fixed and sticky parts are where they belong.
        height = page.evaluate("document.documentElement.scrollHeight")
        page.set_viewport_size({**size, "height": min(height, 3000)})
        page.screenshot(path=f"{stem}-{name}.png")
