"""The pages that set up SCIM and show what the directory manages."""

import re

from portal.models.directory import DirectoryStatus
from portal.models.notifications import Delivery
from portal.models.people import ApiToken
from tests.support.mailbox import Mailbox
from tests.support.scim import Directory, op
from worker.jobs.people import watch_directories


def test_a_token_from_the_page_works_until_another_administrator_revokes_it(site, admin):
    browser = admin.browser()
    assert browser.submit("/admin/directory", {"name": "", "days": "365"}).status_code == 422
    created = browser.submit("/admin/directory", {"name": "Okta", "days": "365"})
    secret = re.search(r"mcpp_[\w-]+", browser.get(created.location).text)[0]
    headers = {"Authorization": f"Bearer {secret}"}
    assert site.browser().get("/scim/v2/Users", headers=headers).status_code == 200
    assert site.browser().get("/api/v1/admin/users", headers=headers).status_code == 403

    colleague = site.person("second@example.com", is_admin=True).browser()
    colleague.submit(f"/admin/directory/{ApiToken.get(name='Okta').id}/revoke")
    assert site.browser().get("/scim/v2/Users", headers=headers).status_code == 401


def test_a_host_administrators_own_token_is_theirs_to_revoke(site, admin):
    site.person("host@example.com", scopes=["admin", "scim"], is_host_admin=True)
    admin.browser().submit(f"/admin/directory/{ApiToken.get(scopes='admin scim').id}/revoke")
    assert ApiToken.get_or_none(scopes="admin scim")


def test_a_cap_does_not_reach_the_directorys_token(admin):
    before = Directory(admin)
    ApiToken.update(created_at=1).where(ApiToken.scopes == "scim").execute()
    admin.ok("PATCH", "/admin/sign-in-policy", {"tokenDays": 1})
    for directory in (before, Directory(admin)):
        directory.ok("GET", "/Users")
    assert {token.expires_at for token in ApiToken.filter(scopes="scim")} == {None}
    assert admin.ok("GET", "/admin/applications")["applications"] == []
    assert "but not for the directory" in admin.browser().get("/admin/sign-in-policy").text


def test_administrators_are_told_once_of_each_problem(site, admin, owner, tmp_path):
    directory, browser = Directory(admin), admin.browser()

    def told(text):
        Delivery.delete().execute()
        watch_directories()
        watch_directories()
        (mail,) = Delivery.select()
        assert (mail.user_id, text in mail.body) == (admin.user.id, True)
        assert text in browser.get("/admin").text

    with Mailbox(tmp_path, "smtp") as mailbox:
        site.configure(**mailbox.settings)
        nia = directory.add_user("nia@example.com")
        watch_directories()
        assert not Delivery.select().exists()
        DirectoryStatus.update(last_request_at=1).execute()
        told("sent no request")
        for _ in range(2):
            directory.try_patch(f"/Users/{nia}", op("replace", "userName", owner.email))
        told("was refused")
        assert browser.get("/admin/directory").text.count("is already in this tenant") == 1
        ApiToken.update(expires_at=1).where(ApiToken.scopes == "scim").execute()
        assert directory.send("GET", "/Users").status == 401
        told("no token that works")
        assert DirectoryStatus.get().refusals[0]["reason"] == "This token has expired."


def test_the_pages_mark_what_the_directory_manages(admin, owner):
    directory, browser = Directory(admin), admin.browser()
    nia = directory.add_user("nia@example.com")
    group = directory.add_group("Sales", nia)

    def listed(status):
        text = browser.get(f"/admin/users?status={status}").text
        return [name for name in ("nia", "owner") if f"{name}@example.com" in text]

    assert (listed("directory"), listed("local")) == (["nia"], ["owner"])
    assert "The directory manages" in browser.get(f"/admin/users/{nia}").text
    assert "The directory manages" not in browser.get(f"/admin/users/{owner.user.id}").text
    assert "The directory manages" in browser.get(f"/admin/roles/{group}").text
    assert browser.get("/admin/roles").text.count("From the directory") == 1
    assert "Other enabled users" in browser.get("/admin/directory").text
