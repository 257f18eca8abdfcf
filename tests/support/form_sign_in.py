"""Signing in to a running portal without a browser."""

import re

import requests


def signed_in_cookies(url, email, password):
    with requests.Session() as browser:
        page = browser.get(f"{url}/sign-in", timeout=30).text
        csrf_token = re.search(r'name="csrf_token" value="([^"]+)"', page)[1]
        form = {"email": email, "password": password, "csrf_token": csrf_token}
        reply = browser.post(f"{url}/sign-in", form, allow_redirects=False, timeout=30)
        assert reply.is_redirect, "The test account could not sign in."
        return browser.cookies.get_dict()
