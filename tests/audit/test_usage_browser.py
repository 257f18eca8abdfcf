"""From the usage page's totals down to one tool's people, and their export."""

import time

from playwright.sync_api import expect

from portal.base.settings import DAY
from tests.support.browser import check_page
from tests.support.usage import add_call, count


def test_an_administrator_finds_who_uses_a_tool(visit, admin, owner, teammate):
    for number, status in enumerate(["completed", "failed", "completed", "rejected"] * 5):
        add_call(owner, status, time.time() - number // 3 * 4 * DAY, waited=number * 20)
    add_call(teammate, "failed", tool_alias="wiki__delete", error_code="denied_by_rule")
    count()
    page = visit(admin, "/admin/usage")
    check_page(page)
    page.get_by_role("link", name="By tool").click()
    page.get_by_role("link", name="wiki__delete").click()
    expect(page.get_by_role("row")).to_have_count(2)
    expect(page.get_by_role("link", name=teammate.email)).to_be_visible()
    page.get_by_label("Tool", exact=True).fill("wiki__search")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_role("link", name=owner.email)).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    assert f'"{owner.email}","20"' in download.value.path().read_text()
    check_page(page)
