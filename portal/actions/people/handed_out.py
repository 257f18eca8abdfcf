"""An administrator ends what a user has handed out."""

from portal.access.actor import Actor
from portal.access.people.handed_out import grants_of
from portal.actions.approvals import destinations, standing_approvals
from portal.actions.assistants.grants import lock_grants, revoke_grant
from portal.actions.people.authorization import audit_user, user_admin_transaction
from portal.actions.sign_in.tokens import revoke_token, revoke_tokens_of
from portal.base.errors import NotFound, found
from portal.models.approvals import RememberedDestination
from portal.models.assistants import Assistant, AssistantGrant, AuthorizationCode
from portal.models.connections import StandingApproval, UserConnection
from portal.models.people import User


def end_one(admin: Actor, user: User, kind: str, item_id: str) -> None:
    with user_admin_transaction(admin, user):
        match kind:
            case "token":
                revoke_token(admin, user.tenant_id, user.id, item_id)
            case "grant":
                own = AssistantGrant.select().join(Assistant).where(Assistant.user == user.id)
                grant = found(own.where(AssistantGrant.id == item_id).first(), "grant")
                revoke_grant(admin, grant.id)
            case "approval":
                standing_approvals.revoke(admin, item_id, user)
            case "destination":
                destinations.forget(admin, item_id, user)
            case _:
                raise NotFound("There is no such kind of access.")


def end_all(admin: Actor, user: User) -> None:
    """Approvals and destinations can be thousands, so one audit entry counts them."""
    with user_admin_transaction(admin, user) as user:
        lock_grants(user.tenant_id)
        # A consent that was given a moment ago would otherwise become a grant afterwards.
        AuthorizationCode.delete().where(AuthorizationCode.user == user.id).execute()
        connections = UserConnection.select(UserConnection.id).where(UserConnection.user == user.id)
        approvals, remembered = (
            table.delete().where(table.user_connection.in_(connections)).execute()
            for table in (StandingApproval, RememberedDestination)
        )
        grants = grants_of(user)
        for grant in grants:
            revoke_grant(admin, grant.id)
        audit_user(
            admin,
            user,
            "user.access_ended",
            tokens=revoke_tokens_of(admin, user),
            grants=len(grants),
            standingApprovals=approvals,
            destinations=remembered,
        )
