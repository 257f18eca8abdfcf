"""The pages on which an administrator builds, tries and saves a connection's or the tenant's rules.

The unsaved rules travel in the form as JSON. Only "Save" stores them.
"""

from fractions import Fraction
from typing import Any
from urllib.parse import unquote

from flask import g, get_template_attribute, render_template, request
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.approvals.argument_rules import apply_rules
from portal.access.approvals.past_calls import suggestions
from portal.access.approvals.standing_approvals import accepted_definitions
from portal.access.effects import Effects
from portal.access.people.groups import ids_by_name, stored_tenant_rules
from portal.access.sharing.governed_endpoints import stopped_personal
from portal.access.sharing.known_tools import known_tools, newest_tools, offered_names
from portal.access.sharing.shared_connections import access_shared, all_shared
from portal.access.tools.definitions import as_submitted, why_invalid
from portal.actions.approvals.replays import replay_connection, replay_tenant
from portal.actions.approvals.tenant_rules import save_tenant_rules
from portal.actions.sharing import shared_connections
from portal.base import jsontext
from portal.base.errors import Invalid
from portal.base.jsontext import JsonObject
from portal.logic.approvals.argument_rules.builder import Builder, pasted_destinations
from portal.logic.approvals.argument_rules.conditions import (
    COMPARISONS,
    Condition,
    argument_kinds,
    typed_value,
)
from portal.logic.approvals.argument_rules.decision import Caller
from portal.logic.approvals.argument_rules.readings import exact
from portal.logic.approvals.argument_rules.rule import (
    ALLOW,
    check_tenant_rules,
    parse_rules,
    typed_arguments,
    typed_rules,
)
from portal.logic.approvals.argument_rules.warnings import rule_warnings
from portal.logic.connections.spec import ConnectionSpec
from portal.logic.json_schemas import invalid_field
from portal.logic.people.validation import abbreviate_list
from portal.logic.sharing.form import form_value
from portal.logic.tools.aliases import alias_of, group_of
from portal.logic.tools.selection import ALL
from portal.models.people import Role
from portal.web.forms import form_text, is_checked, redirect_with_success, unless_changed
from portal.web.forms.confirmation import confirmed
from portal.web.pages.routing import Permission, form_of, page

# Every step sends the list back, so it must leave room in a request.
_MAX_SHOWN_DESTINATIONS = 200_000  # characters


@page("/admin/connections/<slug>/rules", Permission.ADMIN)
def edit(actor: Actor, slug: str) -> str:
    return (g.get("rules_draft") or _ConnectionDraft(actor, slug)).render()


@form_of(edit)
def take_step(actor: Actor, slug: str) -> ResponseReturnValue:
    return _ConnectionDraft(actor, slug).answer_form()


@page("/admin/rules", Permission.ADMIN)
def edit_tenant(actor: Actor) -> str:
    return (g.get("rules_draft") or _tenant_draft(actor)).render()


@form_of(edit_tenant)
def take_tenant_step(actor: Actor) -> ResponseReturnValue:
    return _tenant_draft(actor).answer_form()


class _Draft:
    """The tenant's rules. A connection's draft adds its own parts to this."""

    def __init__(
        self, actor: Actor, saved: list[JsonObject], definitions: dict[str, JsonObject]
    ) -> None:
        self._actor, self._saved, self._definitions = actor, saved, definitions
        self._tools = {tool["name"]: tool for tool in definitions.values()}
        self._kinds = {
            name: argument_kinds(tool["inputSchema"]) for name, tool in self._tools.items()
        }
        self._kinds["*"] = {}
        #: None while the typed JSON is wrong.
        self._rules = None if request.form else saved
        self._builder = Builder.from_form(request.form)
        #: What trying or replaying the rules has found, for the template.
        self._found: dict[str, Any] = {}

    def _save(self, rules: list[JsonObject]) -> None:
        with unless_changed(lambda: stored_tenant_rules(self._actor.tenant.id)):
            save_tenant_rules(self._actor, rules)

    def _replay(self, rules: list[JsonObject]) -> JsonObject:
        check_tenant_rules(rules)
        return replay_tenant(self._actor, rules)

    def _own_context(self) -> dict[str, Any]:
        return {"connection": None, "revision": jsontext.digest(self._saved), "is_editable": True}

    def _spec(self, rules: list[JsonObject]) -> ConnectionSpec | None:
        """The connection as the page has it. None for the tenant's rules."""
        return None

    def _changes(self, rules: list[JsonObject]) -> Effects:
        return {
            "Rules that end": _rules_not_in(self._saved, rules),
            "Rules that begin, for waiting calls too": _rules_not_in(rules, self._saved),
        }

    def answer_form(self) -> ResponseReturnValue:
        """Steps that use the list first add the builder's rule, so that it is never left out."""
        # The page shows the draft as far as the step got, even if it is refused.
        g.rules_draft = self
        rules = self._rules = typed_rules(form_text("rules"))
        action, _, subject = form_text("step").partition(" ")
        if action == "condition":
            self._builder.conditions.append(Condition())
        elif action == "clear":
            self._builder = Builder()
        elif action == "add" or self._builder.is_started:
            added = self._builder.added_to(rules, self._kinds.get(self._builder.typed["tool"], {}))
            rules = self._rules = typed_rules(jsontext.dumps(added))
            self._builder = Builder()
        index = {str(each + 1): each for each in range(len(rules))}.get(subject)
        if action == "remove" and index is not None:
            del rules[index]
        elif action == "edit" and index is not None:
            self._builder = Builder.from_rule(rules[index], subject) or Builder()
        elif action == "suggest":
            self._builder = Builder({"tool": unquote(subject), "then": ALLOW})
        elif action == "try":
            self._found = self._try(rules)
        elif action == "replay":
            self._found = {"replayed": self._replay(rules)}
        elif action == "save":
            with confirmed(self._actor, "Save the rules?") as effects:
                self._save(rules)
                effects |= {heading: each for heading, each in self._changes(rules).items() if each}
            return redirect_with_success("The rules are saved.", request.path)
        return self.render()

    def _try(self, rules: list[JsonObject]) -> dict[str, Any]:
        if not (tool := form_text("sampleTool").strip()):
            raise invalid_field("sampleTool", "Name the tool to try.")
        tool = self._names_by_alias().get(tool, tool) if tool not in self._tools else tool
        if spec := self._spec(rules):
            if not spec.exposes(tool):
                message = "The connection does not expose this tool, so no call reaches a rule."
                raise invalid_field("sampleTool", message)
            parsed = (*spec.rules, *self._actor.tenant.parsed_rules)
        else:
            parsed = parse_rules(rules, tenant_wide=True)
        arguments = typed_arguments(form_text("arguments"))
        reads = (each for rule in parsed for each in rule.reads.items() if is_checked("hasRead"))
        read = {key: entry for key, (entry, _) in reads}
        typed_total = form_text("sampleTotal").strip() or "0"
        total = Fraction(exact(typed_value(typed_total, "number", "sampleTotal")))
        caller = Caller(frozenset(request.form.getlist("sampleRoles")), lambda _: total)
        ids = {definition["name"]: key for key, definition in self._definitions.items()}
        if definition_id := ids.get(tool):
            try:
                arguments = as_submitted(definition_id, arguments)
            except Invalid as error:
                raise invalid_field("arguments", why_invalid(error)) from None
        decision = apply_rules(spec, parsed, tool, definition_id, arguments, read, caller)
        has_changed = decision.then == ALLOW and self._awaits_acceptance(tool, definition_id)
        return {"tried": decision, "has_changed": has_changed}

    def _names_by_alias(self) -> dict[str, str]:
        shared = all_shared(self._actor.tenant.id)
        offered = offered_names([each.id for each in shared])
        return {alias_of(each.slug, name): name for each in shared for name in offered[each.id]}

    def _awaits_acceptance(self, tool: str, definition_id: str | None) -> bool:
        """Whether the server has changed a tool since it was freed from approval."""
        return False

    def render(self) -> str:
        rules, tenant_id, own = self._rules, self._actor.tenant.id, self._own_context()
        shared, parsed = all_shared(tenant_id), parse_rules(rules or [])
        # Personal connections have other tools, so no name in a tenant's rule is a sure mistake.
        tools = self._tools if own["connection"] else {}
        sources = {group_of(each.slug): each.spec.name for each in shared} | {ALL: "Any tool"}
        context = {
            "rules": None if rules is None else parsed,
            "editable": [Builder.from_rule(rule, "") is not None for rule in rules or ()],
            "json": form_text("rules") if rules is None else jsontext.pretty(rules),
            "unsaved": jsontext.digest(rules) != jsontext.digest(self._saved),
            "warnings": [
                *rule_warnings(parsed, tools, {each.slug for each in shared}),
                *own.pop("warnings", ()),
            ],
            "builder": self._builder,
            "kinds": {form_value(name): kinds for name, kinds in self._kinds.items()},
            # A name with * would be read as a pattern, and so cover other tools too.
            "tools": [name for name in self._tools if "*" not in name],
            "sources": sources,
            "roles": ids_by_name(Role, tenant_id),
            "comparisons": COMPARISONS,
            "form_value": form_value,
        }
        return render_template("approvals/rules.html", **context, **own, **self._found)


class _ConnectionDraft(_Draft):
    def __init__(self, actor: Actor, slug: str) -> None:
        connection = self._connection = access_shared(actor, slug)
        document = connection.spec.document
        # An `allow` rule accepts the definitions that the page first showed, and no later ones.
        shown = set(form_text("definitionIds").split()) if request.form else None
        super().__init__(actor, document.get("rules", []), known_tools(connection, shown))
        self._listed: list[str] = document.get("knownDestinations", [])

    def _awaits_acceptance(self, tool: str, definition_id: str | None) -> bool:
        was_freed = definition_id and self._connection.spec.may_skip_approval(tool)
        return bool(was_freed) and definition_id not in accepted_definitions(self._connection)

    def _known(self) -> list[str]:
        typed = request.form.get("knownDestinations")
        return self._listed if typed is None else pasted_destinations(typed)

    def _spec(self, rules: list[JsonObject]) -> ConnectionSpec:
        return self._connection.spec.with_rules(rules, knownDestinations=self._known())

    def _replay(self, rules: list[JsonObject]) -> JsonObject:
        return replay_connection(self._actor, self._connection, self._spec(rules))

    def _save(self, rules: list[JsonObject]) -> None:
        known = self._known()
        if jsontext.digest([rules, known]) == jsontext.digest([self._saved, self._listed]):
            return
        given = self._connection.spec.document | {
            "rules": rules or None,
            "knownDestinations": known or None,
            "revision": request.form.get("revision", type=int),
            "definitionIds": list(self._definitions),
        }
        shared_connections.Draft(self._actor, self._connection.slug, given).save()

    def _changes(self, rules: list[JsonObject]) -> Effects:
        old, new = set(self._listed), set(self._known())
        return super()._changes(rules) | {
            "Destinations that are no longer known": sorted(old - new),
            "Destinations that become known": sorted(new - old),
        }

    def _personal_warnings(self) -> list[str]:
        """The first rule that restricts can make the connection govern its endpoint."""
        saved = self._connection.spec
        drafted = saved.with_rules(self._rules or [])
        stopped = {} if saved.governs else stopped_personal(self._actor.tenant.id, [drafted])
        owners = abbreviate_list({email for email, _ in stopped.get(saved.slug, ())}, 30)
        return (
            [f"Saving stops personal connections to this server, of {owners}."] if stopped else []
        )

    def _own_context(self) -> dict[str, Any]:
        connection, listed = self._connection, "\n".join(self._listed)
        shown = listed if len(listed) <= _MAX_SHOWN_DESTINATIONS else None
        return {
            "connection": connection,
            "revision": connection.revision,
            "is_editable": connection.source == "admin",
            "definition_ids": list(self._definitions),
            "known": request.form.get("knownDestinations", shown),
            "suggestions": suggestions(connection),
            "warnings": self._personal_warnings(),
        }


def _tenant_draft(actor: Actor) -> _Draft:
    definitions = newest_tools([each.id for each in all_shared(actor.tenant.id)])
    return _Draft(actor, actor.tenant.rules, definitions)


def _rules_not_in(rules: list[JsonObject], others: list[JsonObject]) -> list[str]:
    """In the words of the page's list."""
    kept = set(map(jsontext.digest, others))
    summary = get_template_attribute("approvals/rule_parts.html", "summary")
    missing = (rule for rule in parse_rules(rules) if jsontext.digest(rule.document) not in kept)
    return [summary(rule).striptags() for rule in missing]
