"""Choosing the tools of a conversation."""

from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.calls.conversations import access_conversation
from portal.access.connections.lookup import access_connection, visible_connections
from portal.access.connections.status import health_of
from portal.access.tools.lookup import connection_tools
from portal.actions.calls.conversations import create_conversation, update_conversation
from portal.base.jsontext import JsonObject
from portal.logic.tools.aliases import group_of
from portal.logic.tools.selection import ALL, selects_whole
from portal.models.connections import UserConnection
from portal.web.forms import redirect_with_success, unless_changed
from portal.web.pages.routing import Permission, form_of, page


@page("/conversations/<conversation_id>/tools", Permission.USER)
def choose(actor: Actor, conversation_id: str) -> str:
    conversation = access_conversation(actor, conversation_id)
    selection, local = conversation.selected, conversation.local_tools
    connections = visible_connections(actor)
    if request.method == "POST":
        selection = frozenset(_ticked(actor, connections, local))
    groups = [_group(actor, each) for each in connections]
    groups.sort(
        key=lambda group: (not group["tools"], group["user_connection"].spec.name.casefold())
    )
    offered = {ALL, *(tool["name"] for tool in local), *(group["name"] for group in groups)}
    offered |= {each.tool.name for group in groups for each in group["tools"]}
    return render_template(
        "tools/selection.html",
        conversation=conversation,
        selection=selection,
        groups=groups,
        health_of=health_of,
        local=local,
        # Tools of a connection that is down or disabled stay selected unless they are unticked.
        elsewhere=sorted(selection - offered),
    )


@form_of(choose)
def save(actor: Actor, conversation_id: str) -> ResponseReturnValue:
    local = access_conversation(actor, conversation_id).local_tools
    selection = _ticked(actor, visible_connections(actor), local)
    with unless_changed(lambda: access_conversation(actor, conversation_id).selection):
        update_conversation(actor, conversation_id, {"selection": selection})
    path = f"/conversations/{conversation_id}"
    return redirect_with_success("The choice of tools was saved.", path)


@page("/tools/connections/<slug>/select", Permission.USER, ["POST"])
def add_to_conversation(actor: Actor, slug: str) -> ResponseReturnValue:
    user_connection = access_connection(actor, slug)
    if not (added := _ticked(actor, [user_connection], [])):
        flash("Tick the tools that the conversation may use.", "error")
        return redirect(url_for("connections.user_connections.show", slug=slug))
    if conversation_id := request.form.get("conversation"):
        selection = access_conversation(actor, conversation_id).selection
        conversation = update_conversation(actor, conversation_id, {"selection": selection + added})
    else:
        conversation = create_conversation(
            actor, {"title": user_connection.spec.name, "selection": added}
        )
    return redirect_with_success(
        "The tools were added to this conversation.",
        url_for("calls.conversations.show", conversation_id=conversation.id),
    )


def _group(actor: Actor, user_connection: UserConnection) -> JsonObject:
    name = group_of(user_connection.spec.slug)
    return {
        "user_connection": user_connection,
        "name": name,
        "tools": connection_tools(actor, user_connection)[0],
        "covered_by": [name, ALL] if user_connection.spec.include_in_all else [name],
    }


def _ticked(actor: Actor, connections: list[UserConnection], local: list[JsonObject]) -> list[str]:
    """Without the tools whose boxes were ticked only because their whole group was."""
    ticked = request.form.getlist("selection")
    names = frozenset(ticked)
    implied = {tool["name"] for tool in local if ALL in names}
    for each in connections:
        if selects_whole(names, each.spec):
            implied.update(listed.tool.name for listed in connection_tools(actor, each)[0])
    return [name for name in ticked if name not in implied]
