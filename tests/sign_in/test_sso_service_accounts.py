"""A provider that asserts a service account's address signs nobody in."""

from portal.actions.audit import COMMAND_LINE
from portal.actions.people.service_accounts import add_account
from portal.models.sign_in import SsoIdentity


def test_single_sign_on_does_not_lead_to_a_service_account(site, sso, owner):
    account = add_account(COMMAND_LINE, site.tenant().id, "Nightly", [owner.email])
    sso.refusal(sso.sign_in("agent", email=account.email))
    assert not SsoIdentity.select().exists()
