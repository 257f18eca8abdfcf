"""The form that adds or edits a shared connection.

It is rendered again, with what was entered, after "Discover tools" and for the review step.
"""

from typing import Any

from flask import g, render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.people.groups import ids_by_name
from portal.access.sharing.known_tools import known_tools, offered_names
from portal.access.sharing.shared_connections import find_discovery, unknown_people_warnings
from portal.actions.sharing import discoveries, shared_connections
from portal.base.errors import PortalError
from portal.base.settings import settings
from portal.logic.approvals.argument_rules.rule import typed_rules
from portal.logic.approvals.differences import between
from portal.logic.audit.changes import of_connection
from portal.logic.connections.document import secret_destination
from portal.logic.connections.oauth_client_metadata import callback_url
from portal.logic.connections.tool_patterns import INACTIVE
from portal.logic.connections.warnings import likely_mistakes
from portal.logic.sharing import form
from portal.logic.sharing.host_secrets import destination_of
from portal.models.connections import Connection
from portal.models.people import Audience, Role
from portal.web.forms import form_text, redirect_with_success
from portal.web.forms.confirmation import Unconfirmed, confirmed
from portal.web.forms.typed_secrets import TypedSecret
from portal.web.pages.connections.header_fields import posted_fields, shown_fields
from portal.web.pages.routing import Permission, page
from portal.web.pages.sharing.shared_connections import REVIEWED_AT_ONCE

ALL = "/admin/connections"
# No connection's id starts with an underscore.
NEW = f"{ALL}/_new"
EDIT = f"{ALL}/<slug>/edit"
_SECRET_FIELDS = ("hostSecret", "clientKey", "oauthClientSecret", "carried", "carriedHeaders")
#: A change to one of these keys is shown before it is saved.
_REVIEWED = (*form.TOOL_LISTS, INACTIVE, "approval", "approverRoles", "rules")


def _saves_a_secret(_actor: Actor) -> bool:
    # A secret header that stays as it is comes back without its value.
    values = [line.partition(":")[2] for line in form_text("secretHeaders").splitlines()]
    values += map(form_text, _SECRET_FIELDS)
    return form_text("step") != "discover" and any(map(str.strip, values))


@page(NEW, Permission.ADMIN, ["GET", "POST"], recent=_saves_a_secret)
def add(actor: Actor) -> ResponseReturnValue:
    return _Form(actor, None).respond()


@page(EDIT, Permission.ADMIN, ["GET", "POST"], recent=_saves_a_secret)
def edit(actor: Actor, slug: str) -> ResponseReturnValue:
    return _Form(actor, shared_connections.access_editable(actor, slug)).respond()


class _Form:
    def __init__(self, actor: Actor, current: Connection | None) -> None:
        self._actor, self._current = actor, current
        self._document = form.document_from(request.form)
        self._discovery = find_discovery(actor, request.form.get("discoveryId"))
        # Keep the definitions that the form first showed, even if the server changes them.
        self._shown = request.form.get("definitionIds", "").split()
        mode = self._document["auth"].get("mode")
        field, self._secret_key = form.SECRET_FIELDS.get(mode, ("", "hostSecret"))
        self._secret = self._typed_secret(field)

    def _typed_secret(self, field: str) -> TypedSecret:
        document = {"endpoint": ""} | self._document
        if self._secret_key == "hostSecret":
            return TypedSecret(self._actor, field, list(destination_of(document)))
        return TypedSecret(self._actor, field, secret_destination(document))

    def respond(self) -> ResponseReturnValue:
        if request.method != "POST":
            self._document = self._current.spec.masked_document if self._current else self._document
            return self._render()
        try:
            self._document |= posted_fields(self._actor, shared=True)
            if rules := typed_rules(request.form.get("rules", "")):
                self._document["rules"] = rules
            if self._current and (known := self._current.spec.document.get("knownDestinations")):
                self._document["knownDestinations"] = known  # This form does not show them.
            return self._discover() if request.form.get("step") == "discover" else self._save()
        except PortalError as error:
            g.form_outcome = {"error": error}
            return self._render(), error.status

    def _render(self, **context: Any) -> str:
        actor, current, discovery = self._actor, self._current, self._discovery
        tools = discovery.definitions if discovery else {}
        if current and not discovery:
            tools = known_tools(current, set(self._shown) if request.form else None)
        return render_template(
            "sharing/form.html",
            current=current,
            document=self._document,
            discovery_id=discovery and discovery.id,
            definition_ids=list(tools),
            rows=form.tool_rows(self._document, list(tools.values())),
            form_value=form.form_value,
            shown=shown_fields(actor, current),
            secret=self._secret if request.form else None,
            roles=ids_by_name(Role, actor.tenant.id),
            audiences=ids_by_name(Audience, actor.tenant.id),
            callback=callback_url(settings().base_url),
            limits=(settings().call_timeout, settings().max_call_timeout),
            **context,
        )

    def _discover(self) -> str:
        given = self._document | {self._secret_key: self._secret.value}
        started = discoveries.start(self._actor, given)
        ended = discoveries.wait(self._actor, started.id, settings().discovery_timeout + 10)
        if ended.status == "connected":
            self._discovery = ended
        return self._render(discovery=ended)

    def _save(self) -> ResponseReturnValue:
        actor, current, discovery = self._actor, self._current, self._discovery
        seen = {"discoveryId": discovery and discovery.id, "definitionIds": self._shown}
        given = self._document | seen
        if self._secret_key != "bearerToken":
            self._secret.check()
            given[self._secret_key] = self._secret.value
        draft = shared_connections.Draft(actor, current.slug if current else None, given)
        before = current.spec.document if current else {}
        changes = of_connection(before, draft.document)
        changed, secret_users = draft.changed_tools(), draft.secret_users()
        offered = changed[:REVIEWED_AT_ONCE]
        newly_named = draft.spec.allowed_users - set(before.get("allowedUsers", ()))
        review: dict[str, Any] = {
            "changes": {key: changes[key] for key in _REVIEWED if key in changes},
            "allows_personal": changes.get("allowPersonal", {}).get("after"),
            "moves": bool(current) and before["endpoint"] != draft.spec.endpoint,
            "secret_users": [each.slug for each in secret_users],
            "changed": [each.definition_id for each in changed],
            "warnings": unknown_people_warnings(actor.tenant.id, newly_named),
        }
        ticked = request.form.getlist("acceptDefinitions")
        draft.accepted = frozenset(each.definition_id for each in offered).intersection(ticked)
        draft.replace_secret = bool(secret_users)
        try:
            with confirmed(actor, "Save?", also_shown=any(review.values()) and review):
                saved = draft.save()
        except Unconfirmed as asked:
            known = offered_names([current.id])[current.id] if current else set()
            known.update(tool["name"] for tool in (discovery.tools if discovery else ()))
            review |= {
                "spec": draft.spec,
                "stops": draft.stopped_owners(),
                "warnings": [*review["warnings"], *likely_mistakes(draft.spec, known)],
                "secret_users": [each.spec.name for each in secret_users],
                "differences": [(key, new["name"], between(old, new)) for key, old, new in offered],
            }
            return self._render(review=review, asked=asked), asked.status
        return redirect_with_success(f"Saved {saved.spec.name}.", f"{ALL}/{saved.slug}")
