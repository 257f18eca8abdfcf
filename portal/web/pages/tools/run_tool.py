"""Running a conversation's tool by hand. The call takes the same path as a chat client's."""

from flask import redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.calls.conversations import access_conversation
from portal.access.tools.definitions import definition
from portal.access.tools.lookup import access_tool, selected_connections, selected_tools
from portal.actions.calls.submit import submit_call
from portal.base import jsontext
from portal.base.errors import PortalError
from portal.base.ids import new_id
from portal.web.pages.approvals.argument_editor import ArgumentEditor
from portal.web.pages.routing import Permission, page


@page("/conversations/<conversation_id>/run", Permission.USER)
def choose(actor: Actor, conversation_id: str) -> str:
    conversation = access_conversation(actor, conversation_id)
    connections = selected_connections(actor, conversation)
    tools, unavailable = selected_tools(actor, connections, conversation.selected)
    context = {"conversation": conversation, "tools": tools, "unavailable": unavailable}
    return render_template("tools/run_choose.html", **context)


@page("/conversations/<conversation_id>/run/<alias>", Permission.USER, ("GET", "POST"), once=False)
def run(actor: Actor, conversation_id: str, alias: str) -> ResponseReturnValue:
    conversation = access_conversation(actor, conversation_id)
    target = access_tool(actor, conversation, alias)
    tool_definition = definition(target.tool.definition_id)
    editor = ArgumentEditor.from_form(tool_definition["inputSchema"], {}, request.form)
    nonce, status = request.form.get("nonce") or new_id(), 200
    if "view" in request.form:
        editor = editor.switch_view(request.form["view"])
    elif request.method == "POST":
        try:
            arguments = editor.read()
            # Sending the same form twice makes one call, so it needs no receipt.
            key = f"page-{jsontext.digest([nonce, alias, arguments])}"
            call, _ = submit_call(actor, conversation, alias, arguments, key)
            return redirect(url_for("calls.call.show", call_id=call.id))
        except PortalError as error:
            editor, status = editor.with_errors(error), error.status
    context = {"conversation": conversation, "target": target, "definition": tool_definition}
    return render_template("tools/run.html", editor=editor, nonce=nonce, **context), status
