"""Asking before a form deletes something or changes access.

The real action runs, and is rolled back unless the form confirms exactly the effects that it had.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from flask import g, render_template, request, session
from flask.typing import ResponseReturnValue
from werkzeug.datastructures import ImmutableMultiDict

from portal.access.actor import Actor
from portal.access.calls.stopped_calls import StoppedCalls
from portal.access.effects import Effects, Inventory, Scope
from portal.base import jsontext
from portal.base.crypto import keys
from portal.base.database import transaction
from portal.base.errors import Conflict, Invalid, Misconfigured, PortalError, StaleRevision
from portal.logic.sign_in.redirects import local_path
from portal.web.forms import form_text
from portal.web.forms.addresses import page_of_form, sending_page


class Unconfirmed(PortalError):
    """`page` answers it with the confirmation page."""

    def __init__(
        self, question: str, note: str, effects: Effects, calls: StoppedCalls, digest: str
    ) -> None:
        super().__init__(question)
        self.note, self._effects, self._calls, self.digest = note, effects, calls, digest
        #: Whether other effects were confirmed than those that the action has now.
        self.is_stale = bool(form_text("confirmed"))
        self.status = StaleRevision.status if self.is_stale else 200

    @property
    def effects(self) -> Effects:
        calls = self._calls.labels()
        return self._effects | ({"Waiting calls that fail": calls} if calls else {})


@contextmanager
def confirmed(
    actor: Actor,
    question: str,
    note: str = "",
    own: bool = False,
    tenant_id: str | None = None,
    also_shown: object = None,
) -> Iterator[Effects]:
    """A transaction for an action, which commits if it has no effects, or those were confirmed.

    `own` is for a change to the actor's own things. Add to the yielded effects those that no
    inventory holds. `also_shown` is for a form that draws its own review.
    Never wait or flash inside.
    """
    if form_text("confirmed") == "no":
        raise Conflict("Nothing was saved, because you went back.")
    scope = Scope(tenant_id or actor.tenant.id, actor.user.id if own else None, names_users=not own)
    with transaction():
        before, effects = Inventory(scope), Effects()
        yield effects
        for heading, labels in before.effects_until(Inventory(scope)).items():
            effects[heading] = sorted((Counter(labels) | Counter(effects.get(heading))).elements())
        calls = StoppedCalls(scope)
        # Calls come and go, and a busy assistant must not be able to put off its own revocation.
        digest = jsontext.digest([effects, bool(calls.without_access), also_shown])
        if (effects or calls.without_access or also_shown) and form_text("confirmed") != digest:
            raise Unconfirmed(question, note, effects, calls, digest)


def _binding() -> str:
    return jsontext.digest(["confirmation", session.get("csrf_token"), request.path])


def seal_form() -> str:
    """The request's form, for a page to carry. It is encrypted, because it may hold secrets."""
    return keys.seal(jsontext.dumps(list(request.form.items(multi=True))), _binding())


def open_form(sealed: str) -> list[tuple[str, str]]:
    """The fields that `seal_form` gave to the page which sent this request."""
    try:
        fields = jsontext.loads(keys.unseal(sealed, _binding()))
    except (ValueError, Misconfigured):
        raise Invalid("This confirmation is not valid. Repeat the change.") from None
    g.came_from = local_path(form_text("came_from"))
    return list(map(tuple, fields))


def way_back() -> str:
    return local_path(g.get("came_from") or sending_page() or page_of_form())


def ask(asked: Unconfirmed) -> ResponseReturnValue:
    context = {"asked": asked, "sealed": seal_form(), "back": way_back()}
    return render_template("confirmation.html", **context), asked.status


def restore_form() -> None:
    """Give the view the form that the confirmation page carried, with the answer."""
    if sealed := form_text("unconfirmed_form"):
        answer = {name: value for name, value in request.form.items() if value != sealed}
        kept = [(name, value) for name, value in open_form(sealed) if name not in answer]
        request.form = ImmutableMultiDict([*kept, *answer.items()])
