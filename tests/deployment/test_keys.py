"""Changing keys under a running portal, and losing one."""

import requests


def test_keys_rotate_while_it_runs_and_a_lost_key_is_named(installation, serve):
    owner, remote = installation.user(), serve(token="saved-token")
    installation.up()
    connection = owner.connect(remote.url, auth={"mode": "bearer"}, bearerToken=remote.token)
    chat, file = owner.chat(connection), installation.folder / "data/keys"
    (old,) = file.read_text().split()

    installation.cli("keys", "add")
    new, _ = file.read_text().split()
    assert file.stat().st_mode & 0o777 == 0o600
    assert chat.run()["status"] == "completed"
    # The second is the audit chain, unless a worker has saved it under the new key already.
    rotated = installation.cli("keys", "rotate")
    assert rotated.startswith(("2 re-encrypted, 0 already", "1 re-encrypted, 1 already"))
    file.write_text(new)
    assert chat.run()["status"] == "completed"

    file.write_text(old)
    call = chat.run()
    assert (call["status"], call["error"]["code"], len(remote.ran)) == ("failed", "missing_key", 2)
    assert requests.get(f"{installation.url}/readyz", timeout=10).ok
    for words, cause in (
        (["check"], "Saved secrets need key"),
        (["keys", "rotate"], "Missing key"),
    ):
        done = installation.attempt(*words)
        assert (done.returncode, cause in done.stderr) == (1, True)
        assert old not in done.stdout + done.stderr

    file.unlink()
    assert "is gone" in installation.attempt("check").stderr
    file.write_text(f"{new}\r\n{old}\r\n")
    assert chat.run()["status"] == "completed"


def test_keys_from_the_environment_are_not_changed_behind_its_back(installation):
    key = installation.cli("keys", "generate")
    refused = installation.attempt("keys", "add", MCP_PORTAL_KEYS=key)
    assert (refused.returncode, "MCP_PORTAL_KEYS" in refused.stderr) == (1, True)
    assert not (installation.folder / "data/keys").exists()
