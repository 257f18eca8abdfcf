"""Tools → MCP Connections: the list, one connection with its tools, and the connection options."""

from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from portal.access.actor import Actor
from portal.access.calls.conversations import conversations_of
from portal.access.connections.lookup import access_connection, visible_connections
from portal.access.connections.status import health_of
from portal.access.tools.definitions import definition
from portal.access.tools.lookup import connection_tools, filter_report, find_target, tool_counts
from portal.actions.connections import oauth, personal_connections, user_connections
from portal.base.errors import Forbidden, Invalid, NotFound
from portal.base.jsontext import JsonObject
from portal.logic.tools.aliases import group_of
from portal.models.connections import UserConnection
from portal.web.forms import redirect_with_success
from portal.web.forms.confirmation import confirmed
from portal.web.pages.live import render_if_changed, version_of
from portal.web.pages.routing import Permission, page

POST = ("POST",)
RECENT_CONVERSATIONS = 20


@page("/tools", Permission.USER)
def index(actor: Actor) -> ResponseReturnValue:
    return _render_list("connections/index.html", actor)


@page("/tools/live", Permission.USER)
def index_live(actor: Actor) -> ResponseReturnValue:
    return _render_list("connections/index_live.html", actor)


@page("/tools/connections/<slug>", Permission.USER)
def show(actor: Actor, slug: str) -> ResponseReturnValue:
    return _render_connection("connections/show.html", actor, slug)


@page("/tools/connections/<slug>/live", Permission.USER)
def live(actor: Actor, slug: str) -> ResponseReturnValue:
    return _render_connection("connections/show_live.html", actor, slug)


@page("/tools/connections/<slug>/tools/<alias>", Permission.USER)
def schemas(actor: Actor, slug: str, alias: str) -> str:
    """Loaded when the user expands a tool, so that a page with thousands of tools stays small."""
    user_connection, target = access_connection(actor, slug), find_target(actor.user.id, alias)
    on_this_connection = target and target.user_connection.id == user_connection.id
    if not (target and on_this_connection and target.spec.exposes(target.tool.remote_name)):
        raise NotFound("There is no such tool.")
    tool_definition = definition(target.tool.definition_id)
    return render_template("tools/schemas.html", definition=tool_definition)


@page("/tools/connect-all", Permission.USER, POST)
def connect_all(actor: Actor) -> ResponseReturnValue:
    user_connections.connect_all(actor)
    return redirect(url_for("connections.user_connections.index"))


@page("/tools/connections/<slug>/options", Permission.USER, POST)
def options(actor: Actor, slug: str) -> ResponseReturnValue:
    try:
        _apply_option(actor, slug, request.form.get("option"))
    except (Forbidden, Invalid) as error:
        flash(" ".join(each["message"] for each in error.details) or error.message, "error")
    if request.form.get("from") == "list":
        return redirect(url_for("connections.user_connections.index"))
    return redirect(url_for("connections.user_connections.show", slug=slug))


@page("/tools/connections/<slug>/remove", Permission.USER, POST)
def remove(actor: Actor, slug: str) -> ResponseReturnValue:
    name = access_connection(actor, slug).spec.name
    with confirmed(actor, f"Remove {name}?", "Past calls stay.", own=True):
        personal_connections.remove_connection(actor, slug)
    return redirect_with_success(
        "The connection was removed.", url_for("connections.user_connections.index")
    )


def _apply_option(actor: Actor, slug: str, option: str | None) -> None:
    match option:
        case "connect":
            user_connections.connect(actor, slug)
        case "token":
            user_connections.save_token(actor, slug, request.form.get("bearerToken"))
            user_connections.connect(actor, slug)
        case "oauth":
            with confirmed(actor, "Use OAuth?", own=True):
                personal_connections.switch_to_oauth(actor, slug)
            user_connections.connect(actor, slug)
        case "reauthorize":
            oauth.reauthorize(actor, slug, request.form.get("issuer"))
        case "disable":
            with confirmed(actor, "Disable this connection?", own=True):
                user_connections.disable(actor, slug)
        case "clear":
            note = "To end the access itself, revoke it with the provider too."
            with confirmed(actor, "Clear the saved credentials?", note, own=True):
                user_connections.clear_credentials(actor, slug)
            flash("The saved credentials were deleted.", "success")
        case _:
            raise Invalid("There is no such connection option.")


def _card(actor: Actor, user_connection: UserConnection, tool_count: int) -> JsonObject:
    state = vars(health_of(user_connection, actor)) | {
        "secret_headers": bool(user_connection.connection.secret_header_names),
        "sign_in_url": user_connection.sign_in_url,
        "providers": user_connection.providers,
        "listed_at": user_connection.listed_at,
        "tool_count": tool_count,
        "pauses": list(filter(None, (user_connection.connection.pause, actor.tenant.pause))),
    }
    version = version_of(state, user_connection.connection.revision)
    return state | {
        "spec": user_connection.spec,
        "shared": user_connection.connection.shared,
        "version": version,
    }


def _render_list(template: str, actor: Actor) -> ResponseReturnValue:
    connections = sorted(visible_connections(actor), key=lambda each: each.spec.name.casefold())
    counts = tool_counts(connections)
    cards = [_card(actor, each, counts[each.id]) for each in connections]
    version = version_of([(card["spec"].slug, card["version"]) for card in cards])
    return render_if_changed(
        version, lambda: render_template(template, cards=cards, version=version)
    )


def _render_connection(template: str, actor: Actor, slug: str) -> ResponseReturnValue:
    user_connection = access_connection(actor, slug)
    card = _card(actor, user_connection, tool_counts([user_connection])[user_connection.id])

    def render() -> str:
        is_personal = not user_connection.connection.shared
        tools, withheld = connection_tools(actor, user_connection)
        listed = [(each.tool.definition_id, [s.id for s in each.standing]) for each in tools]
        return render_template(
            template,
            card=card,
            group=group_of(slug),
            tools=tools,
            tools_version=version_of(listed, card["status"] if not tools else None),
            withheld=withheld,
            conversations=conversations_of(actor, limit=RECENT_CONVERSATIONS).items,
            **filter_report(user_connection) if is_personal else {},
        )

    return render_if_changed(card["version"], render)
