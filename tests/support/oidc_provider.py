"""npm's `oidc-provider`: an OpenID provider that shares no code with the portal."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

import pytest
import requests

PROGRAM = Path(__file__).with_suffix(".mjs")
PACKAGE = Path(__file__).parents[1] / "node_modules/oidc-provider"


@contextmanager
def oidc_provider(client, account):
    """Yields its issuer URL. Whoever signs in has the claims in `account`."""
    node = shutil.which("node")
    if not node or not PACKAGE.exists():
        pytest.skip("needs Node, and `npm install` in tests/")
    command = [node, PROGRAM, json.dumps({"client": client, "account": account})]
    with subprocess.Popen(command, env={}, stdout=subprocess.PIPE, text=True) as process:
        try:
            issuer = process.stdout.readline().strip()
            assert issuer, "oidc-provider did not start"
            yield issuer
        finally:
            process.kill()


def sign_in_and_consent(authorization_url):
    """Sends the provider's two forms, and gives the callback URL without visiting it."""
    with requests.Session() as browser:

        def next_after(url, form=None):
            method = "POST" if form else "GET"
            reply = browser.request(method, url, data=form, allow_redirects=False, timeout=30)
            assert reply.is_redirect, reply.text
            return urljoin(url, reply.headers["Location"])

        url = next_after(authorization_url)
        for form in ({"prompt": "login", "login": "1"}, {"prompt": "consent"}):
            url = next_after(next_after(url, form))
        return url
