"""`mcp-portal check` names each cause, and changes nothing."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.installation import Installation


@pytest.fixture
def portal(tmp_path):
    with Installation(tmp_path / "portal") as installed:
        yield installed


def errors(done):
    """By part."""
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    lines = [line[8:] for line in done.stderr.splitlines() if line.startswith("error ")]
    return dict(line.split(": ", 1) for line in lines)


def test_before_the_first_start_it_passes_and_makes_nothing(installation):
    output = installation.cli("check")
    for part in ("settings", "hooks", "database", "keys", "connections", "redis"):
        assert f" {part}: " in output
    assert list(installation.folder.iterdir()) == []
    assert "Applied 0001" in installation.cli("migrate")
    assert "up to date" in installation.cli("check")


def test_every_fault_is_named_at_once(portal):
    portal.write_servers({"id": "handbook"})
    (portal.folder / "bundle.pem").write_text("not a certificate")
    done = portal.attempt(
        "check",
        DATABASE_URL=f"postgresql://portal:hidden@/portal?host={portal.folder}",
        REDIS_URL=f"unix://{portal.folder}/none?password=hidden",
        MCP_PORTAL_KEYS="hidden",
        MCP_PORTAL_CA_BUNDLE="bundle.pem",
    )
    found = errors(done)
    assert found.keys() == {"settings", "database", "keys", "connections", "redis"}
    assert "config.json" in found["connections"] and "endpoint" in found["connections"]
    assert "at least 32 characters" in found["keys"]
    assert "hidden" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("variables", "part", "cause"),
    [
        ({"MCP_PORTAL_CALL_TIMEOUT": "soon"}, "settings", "MCP_PORTAL_CALL_TIMEOUT"),
        ({"MCP_PORTAL_HOOKS": "no_such_hooks"}, "hooks", "no_such_hooks cannot be loaded"),
        ({"MCP_PORTAL_HOOKS": "string"}, "hooks", "defines none"),
        ({"DATABASE_URL": "mysql://portal"}, "database", "must start with postgresql://"),
        ({"DATABASE_URL": "postgresql://portal:hidden%zz@/portal"}, "database", "malformed"),
        ({"MCP_PORTAL_DATA_DIR": __file__}, "database", "is not a folder"),
    ],
)
def test_one_fault(portal, variables, part, cause):
    done = portal.attempt("check", **variables)
    assert cause in errors(done)[part]
    assert "hidden" not in done.stderr


def test_a_newer_or_damaged_database_fails(portal):
    portal.cli("migrate")
    file = portal.folder / "data/portal.db"
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("INSERT INTO schema_migration VALUES (99, '9999_later', '2030-01-01')")
    assert "newer than this program" in errors(portal.attempt("check"))["database"]
    file.write_text("not SQLite " * 100)
    assert "not a database" in errors(portal.attempt("check"))["database"]


def test_likely_mistakes_are_warnings(portal, redis_server):
    output = portal.cli(
        "check",
        MCP_PORTAL_CALL_TIMOUT="5",
        MCP_PORTAL_DATABASE_URL="postgresql://portal",
        MCP_PORTAL_SECRET_ACME__TOKEN="hidden",
        MCP_PORTAL_PUBLIC_URL="https://portal.example.com",
        REDIS_URL=redis_server.url,
    )
    for words in ("mean MCP_PORTAL_CALL_TIMEOUT?", "mean DATABASE_URL?", "TRUSTED_PROXIES is 0"):
        assert words in output
    assert ("It answers" in output, "SECRET" in output) == (True, False)


WIKI = {"id": "wiki", "displayName": "Wiki", "endpoint": "https://wiki.example.com/mcp"}


@pytest.fixture
def in_ci(portal):
    """A checkout of the configuration, whose settings name what only production has."""
    for name in ("ALLOW_HTTP", "ALLOWED_PORTS", "ALLOWED_NETWORKS", "CONFIG_DIR"):
        del portal.env[f"MCP_PORTAL_{name}"]
    portal.env |= {"MCP_PORTAL_KEYS_FILE": "missing", "DATABASE_URL": "mysql://portal"}
    portal.write_servers(WIKI | {"endpoint": "http://wiki.corp:8080/mcp"})
    (portal.folder / "config/portal.toml").write_text(
        'allowed_servers = ["wiki.corp:8080"]\nca_bundle = "missing.pem"\nhooks = "missing.py"\n'
    )
    return portal


@pytest.mark.parametrize("path", ["", "/tenants", "/tenants/acme", "/tenants/acme/config.json"])
def test_files_are_checked_without_a_portal(in_ci, path):
    before = set(in_ci.folder.rglob("*"))
    assert "Files read: 1." in in_ci.cli("check", "--strict", f"config{path}")
    assert set(in_ci.folder.rglob("*")) == before


def test_warnings_about_files_fail_only_a_strict_check(in_ci):
    rule = {"tools": ["*"], "after": ["mcp_wikki"], "then": "deny"}
    in_ci.write_servers(WIKI | {"endpoint": "https://10.0.0.1/", "rules": [rule]}, tenant="rival")
    misnamed = in_ci.write_servers(WIKI, tenant="other")
    misnamed.rename(misnamed.with_suffix(".yaml"))
    lenient, strict = in_ci.cli("check", "config"), in_ci.attempt("check", "--strict", "config")
    assert strict.returncode == 1
    for cause in ("private address", "Did you mean mcp_wiki?", "other: It has no config.json"):
        assert cause in lenient and cause in strict.stderr


def test_a_faulty_file_fails_and_so_does_a_folder_without_any(in_ci):
    in_ci.write_servers({"id": "wiki"}, tenant="rival")
    assert "rival/config.json: servers[0]." in errors(in_ci.attempt("check", "config"))["files"]
    (in_ci.folder / "empty").mkdir()
    assert "no connection file" in errors(in_ci.attempt("check", "empty"))["files"]


def test_a_strict_check_of_the_installation_fails_on_a_warning(portal):
    done = portal.attempt("check", "--strict", MCP_PORTAL_CALL_TIMEOT="5")
    assert done.returncode == 1 and "is not a setting" in done.stderr
