from portal.actions.passwords import set_password


def test_signs_in_and_out(site, owner):
    set_password("test", owner.user, "a long password")
    b = site.browser()
    assert 'name="email"' in b.get("/sign-in").text
    assert b.submit("/sign-in", {"email": owner.email, "password": "x"}).status_code == 403
    r = b.submit(
        "/sign-in", {"email": owner.email, "password": "a long password", "next": "/a?b=c"}
    )
    assert r.location == "/a?b=c"
    assert b.get("/sign-in").status_code == 302
    assert b.submit("/sign-out").location == "/sign-in"
    assert b.get("/sign-in").status_code == 200
