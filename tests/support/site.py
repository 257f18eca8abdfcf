"""A portal inside the test's own process, so that a test can also read rows and call actions."""

import time
from functools import cached_property

import msgspec
from flask import session
from flask.testing import FlaskClient
from werkzeug.datastructures import MultiDict

from portal.access.actor import load_actor
from portal.actions.audit import COMMAND_LINE
from portal.actions.audit.sealing import start_chain
from portal.actions.connections import connection_store
from portal.actions.sign_in.tokens import create_token
from portal.base import settings as configuration
from portal.base.database import transaction
from portal.logic.connections.document import normalize
from portal.models.connections import Connection
from portal.models.people import Role, Tenant, User, UserRole
from portal.web.app import create_app
from portal.web.middleware.sessions import _begin_session
from tests.support.api import Api, in_process
from tests.support.html_forms import Page, is_confirmation
from tests.support.installation import USER_SCOPES


class Person(Api):
    """A user's rows, and the API as a token of theirs sees it."""

    def __init__(self, site, user, scopes):
        token, _ = create_token(COMMAND_LINE, user.tenant_id, user, "test", scopes)
        super().__init__(lambda *request: in_process(site.app)(*request), token)
        self.site, self.user, self.email = site, user, user.email

    @property
    def actor(self):
        return load_actor(self.user.id)

    def with_scopes(self, *scopes):
        return Person(self.site, self.user, scopes)

    def session_cookie(self):
        """The name and value of a cookie that is signed in as this person."""
        app = self.site.app
        with app.test_request_context():
            _begin_session(self.actor, time.time(), by_sso=False, by_factor=False)
            value = app.session_interface.get_signing_serializer(app).dumps(dict(session))
        return app.config["SESSION_COOKIE_NAME"], value

    def browser(self):
        """A signed-in test client."""
        client = self.site.browser()
        client.set_cookie(*self.session_cookie())
        return client


class Browser(FlaskClient):
    """`submit` posts a form with a real CSRF token; `post` sends none."""

    def submit(self, path, data=None, confirm=True, **options):
        """With `confirm`, it says yes on the confirmation page, if one comes."""
        from flask_wtf.csrf import generate_csrf

        with self.session_transaction() as stored, self.application.test_request_context():
            session.update(stored)
            token = generate_csrf()
            stored.update(session)
        reply = self.post(path, data={"csrf_token": token, **(data or {})}, **options)
        return self.answer(reply, **options) if confirm and is_confirmation(reply) else reply

    def answer(self, asked, label="Confirm", **options):
        """Press a button of a confirmation page."""
        presses = Page(asked.request.url, asked.text).presses()
        press = next(each for each in presses if each.label == label)
        return self.post(press.address, data=MultiDict(press.fields), **options)


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.on_configure = lambda: None

    @cached_property
    def app(self):
        app = create_app()
        app.test_client_class = Browser
        return app

    @property
    def url(self):
        return configuration.settings().base_url

    def browser(self):
        return self.app.test_client()

    def configure(self, **changes):
        """Change settings, by their field names, for the rest of the test."""
        configuration.use(msgspec.structs.replace(configuration.settings(), **changes))
        self.on_configure()

    def tenant(self, slug="acme"):
        tenant, is_new = Tenant.get_or_create(slug=slug, defaults={"name": slug.title()})
        if is_new:
            start_chain(tenant)
        return tenant

    def person(self, email, tenant="acme", roles=(), scopes=None, **columns):
        """`columns` are the user's, such as `is_admin=True`."""
        with transaction():
            home = self.tenant(tenant)
            user = User.create(tenant=home, email=email, **columns)
            for name in roles:
                role, _ = Role.get_or_create(tenant=home, name=name)
                UserRole.create(tenant=home, user=user, role=role)
        admin = ("admin",) if user.is_admin or user.is_host_admin else ()
        return Person(self, user, scopes or USER_SCOPES + admin)

    def share(self, endpoint, slug="shared", tenant="acme", **fields):
        """Save or replace a shared connection, by default with every tool exposed."""
        home = self.tenant(tenant)
        given = {"id": slug, "endpoint": endpoint, "allowedTools": ["*"], **fields}
        document = normalize(given, shared=True, has_authorize_hook=True)
        if old := Connection.get_or_none(tenant=home, slug=slug, owner=None):
            return connection_store.update(COMMAND_LINE, old, document | {"revision": old.revision})
        return connection_store.create(COMMAND_LINE, home.id, None, "admin", document)
