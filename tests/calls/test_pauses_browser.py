"""Pausing from the overview, and resuming."""

from playwright.sync_api import expect

from tests.support.browser import check_page


def test_an_administrator_pauses_and_resumes(site, visit, admin, owner, worker, serve):
    site.share(serve().url)
    call = owner.chat("mcp_shared").submit()
    inbox, page = visit(owner, "/approvals"), visit(admin, "/admin")
    page.get_by_role("link", name="Pause calls").click()
    page.get_by_label("Reason").fill("The vendor reports a breach.")
    page.get_by_role("button", name="Pause", exact=True).click()
    expect(page.get_by_role("row", name=owner.email)).to_contain_text("Needs approval")
    check_page(page)
    expect(inbox.locator("main")).to_contain_text("The vendor reports a breach.")
    check_page(inbox)

    owner.decide(call, "approve")
    page.get_by_role("button", name="Resume the whole tenant").click()
    expect(page.locator("main")).to_contain_text("Nothing is paused.")
    assert owner.settled(call)["status"] == "completed"
