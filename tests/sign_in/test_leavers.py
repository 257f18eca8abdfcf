"""The Entra ID and Okta guides, followed with the requests and claims that those products send."""

from urllib.parse import urlencode

import pytest

from portal.access.secrets import BEARER_TOKEN, connection_secret_location, read_secret
from portal.actions.secrets import put_secret
from portal.models.audit import Evidence
from portal.models.connections import Connection
from portal.models.people import User
from portal.models.sign_in import SsoIdentity
from tests.support.people import signed_in_as
from tests.support.scim import CORE, Directory, members, op, refusal
from tests.support.usage import add_call, count

OID, OTHER_OID = (f"7c1d52e0-41b6-4f0a-9d55-0b8e6a3f2c1{n}" for n in (1, 2))


class Person:
    """Someone at a provider. `login` is their sign-in name there."""

    def __init__(self, sso, login, mail):
        self.sso, self.login, self.mail = sso, login, mail
        self.directory, self.family_name = Directory(sso.admin), "Okoro"
        sso.save(emailClaim=self.CLAIM, trustEmails=True, newUserDomains=["example.com"])

    def resource(self):
        return {
            "schemas": [CORE + "User"],
            "externalId": self.external_id,
            "userName": self.login,
            "displayName": f"Nia {self.family_name}",
            "emails": [{"primary": True, "type": "work", "value": self.mail}],
            "active": True,
        }

    def provision(self):
        query = urlencode({"filter": f'userName eq "{self.login}"'})
        found = self.directory.ok("GET", f"/Users?{query}")["Resources"]
        self.id = (found[0] if found else self.directory.ok("POST", "/Users", self.resource()))[
            "id"
        ]
        self.path = f"/Users/{self.id}"
        self.update()

    def signs_in(self):
        self.sso.sign_in(self.subject, name="Nia Okoro", **self.claims())
        return signed_in_as(self.sso.browser) is not None


class Entra(Person):
    CLAIM, subject, external_id, oid = "preferred_username", "pairwise-Qx7", OID, OID

    def claims(self):
        name = self.mail if "#EXT#" in self.login else self.login
        return {"oid": self.oid, "preferred_username": name, "email": None, "email_verified": None}

    def update(self):
        values = {key: self.resource()[key] for key in ("externalId", "userName", "displayName")}
        values['emails[type eq "work"].value'] = self.mail
        self.directory.patch(self.path, *(op("Replace", *each) for each in values.items()))

    def move(self, old, new):
        self.directory.patch(f"/Groups/{old}", op("Remove", "members", members(self.id)))
        self.directory.patch(f"/Groups/{new}", op("Add", "members", members(self.id)))

    def set_active(self, active):
        name = self.login if active else OID.replace("-", "") + self.login
        changes = op("Replace", "userName", name), op("Replace", "active", str(active))
        self.directory.patch(self.path, *changes)


class Okta(Person):
    CLAIM, subject = "email", "00u4kq8z1mXw7Tn2B5d7"
    external_id = subject

    def claims(self):
        return {"email": self.mail, "email_verified": False, "preferred_username": self.login}

    def update(self):
        self.directory.ok("PUT", self.path, self.resource() | {"id": self.id, "groups": []})

    def move(self, old, new):
        self.directory.patch(f"/Groups/{old}", op("remove", f'members[value eq "{self.id}"]'))
        self.directory.patch(f"/Groups/{new}", op("add", "members", members(self.id)))

    def set_active(self, active):
        self.directory.patch(self.path, op("replace", value={"active": active}))


def accounts():
    others = User.select().where(User.email.not_in(["admin@example.com", "owner@example.com"]))
    return sorted((user.email, user.name, not user.disabled) for user in others)


@pytest.mark.parametrize("signs_in_first", [False, True])
@pytest.mark.parametrize(
    ("product", "login", "mail", "address"),
    [
        (Entra, "okoro7@example.com", "nia.okoro@example.com", "bell7@example.com"),
        (
            Entra,
            "okoro_example.net#EXT#@acme.onmicrosoft.com",
            "okoro@example.net",
            "bell@example.net",
        ),
        (Okta, "okoro@example.com", "okoro@example.com", "bell@example.com"),
        (Okta, "okoro7@example.com", "nia.okoro@example.com", "bell7@example.com"),
    ],
    ids=["entra", "entra guest", "okta", "okta with a login"],
)
def test_from_joining_to_deletion(sso, product, login, mail, address, signs_in_first):
    nia = product(sso, login, mail)
    if signs_in_first:
        assert nia.signs_in() == ((product is Entra and "#" not in login) or login == mail)
    nia.provision()
    assert nia.signs_in()

    nia.family_name = "Bell"
    nia.login, nia.mail = login.replace("okoro", "bell"), mail.replace("okoro", "bell")
    nia.update()
    sales, legal = nia.directory.add_group("Sales", nia.id), nia.directory.add_group("Legal")
    nia.move(sales, legal)
    assert nia.signs_in()
    assert accounts() == [(address, "Nia Bell", True)]
    assert sso.admin.ok("GET", f"/admin/users/{nia.id}")["roles"] == ["Legal"]

    nia.set_active(False)
    assert (signed_in_as(sso.browser), nia.signs_in()) == (None, False)
    assert accounts() == [(address, "Nia Bell", False)]
    nia.set_active(True)
    assert nia.signs_in()
    assert accounts() == [(address, "Nia Bell", True)]

    nia.directory.ok("DELETE", nia.path)
    nia.login = nia.mail = "renamed@example.com"
    assert (nia.signs_in(), accounts()) == (False, [])
    nia.provision()
    assert nia.signs_in()


def test_an_address_does_not_hand_a_leavers_account_to_their_successor(sso):
    nia, successor = (Entra(sso, "nia@example.com", "nia@example.com") for _ in range(2))
    successor.subject, successor.oid, successor.external_id = "another", OTHER_OID, OTHER_OID
    nia.provision()
    assert (successor.signs_in(), nia.signs_in()) == (False, True)
    nia.directory.patch(nia.path, op("Replace", "active", "False"))
    assert refusal(nia.directory.send("PUT", nia.path, successor.resource())) == (409, "uniqueness")
    assert accounts() == [("nia@example.com", "Nia Okoro", False)]


def test_a_nickname_that_equals_a_subject_links_no_one(sso):
    Directory(sso.admin).add_user("nia@example.com", externalId="7")
    assert "no account" in sso.refusal(sso.sign_in("7", email="bo@example.com"))


@pytest.fixture
def pair(sso):
    """The person signs in as `owner`, and the directory has made them a second account."""
    nia = Entra(sso, "owner@example.com", "nia@example.com")
    assert nia.signs_in()
    nia.id = nia.directory.add_user(nia.mail, externalId="nia", displayName="Nia Okoro")
    nia.path = f"/Users/{nia.id}"
    assert "Same name as" in sso.admin.browser().get("/admin/directory").text
    return nia


def test_both_accounts_of_a_pair_follow_the_directory(sso, owner, pair):
    pair.update()
    assert "second account" in sso.admin.browser().get("/admin").text
    for active in (False, True):
        pair.set_active(active)
        assert (owner.actor.is_active, pair.signs_in()) == (active, active)


@pytest.mark.parametrize("deleted", [False, True])
def test_a_pair_is_noticed_when_the_leaver_next_signs_in(owner, pair, deleted):
    SsoIdentity.update(object_id=None).execute()
    pair.update()
    pair.set_active(False)
    if deleted:
        pair.directory.ok("DELETE", pair.path)
    assert (pair.signs_in(), owner.actor.is_active) == (False, False)


def test_merging_keeps_calls_evidence_and_credentials(site, sso, owner, pair, serve):
    remote = serve()
    site.share(serve().url, evidenceDays=30)
    owner.ok("POST", "/connections/shared/connect?wait=30")
    owner.connect(remote.url, id="mine")
    mine = Connection.get(slug="mine")
    put_secret(connection_secret_location(BEARER_TOKEN, mine, owner.user.id), "hush")
    call = owner.chat("mcp_shared").run("echo", {"text": "kept"})
    browser, form = sso.admin.browser(), {"duplicate": owner.email, "kept": pair.mail}
    backwards = {"duplicate": pair.mail, "kept": owner.email}
    assert browser.submit("/admin/directory/merge", backwards).status_code == 409
    assert browser.submit("/admin/directory/merge", form).status_code == 303

    assert not User.get_or_none(id=owner.user.id)
    assert pair.signs_in()
    assert signed_in_as(sso.browser) == "nia@example.com in Acme"
    assert "kept" in sso.browser.get(f"/calls/{call['id']}").text
    assert Evidence.get_by_id(call["id"]).requested_by_id == pair.id
    assert Connection.get(slug="mine").owner_id == pair.id
    assert read_secret(connection_secret_location(BEARER_TOKEN, mine, pair.id)).value == "hush"
    assert sso.admin.ok("GET", f"/admin/users/{pair.id}")["roles"] == ["Employee"]


def test_merging_keeps_usage_whether_counted_or_not(sso, owner, pair):
    add_call(owner)
    count()
    add_call(owner)
    form = {"duplicate": owner.email, "kept": pair.mail}
    assert sso.admin.browser().submit("/admin/directory/merge", form).status_code == 303
    count()
    (row,) = sso.admin.ok("GET", "/admin/usage?by=person")["rows"]
    assert (row["name"], row["calls"]) == (pair.mail, 2)
