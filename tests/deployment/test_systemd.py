"""What can be checked of the systemd units without starting them."""

import re
import shutil
import subprocess

import pytest

from portal.base.settings import Settings, load
from portal.web.server import _Server
from tests.support.programs import ROOT

UNITS = {
    "up": ROOT / "config/systemd/mcp-portal.service",
    "web": ROOT / "config/systemd/mcp-portal-web.service",
    "worker": ROOT / "config/systemd/mcp-portal-worker@.service",
}
pytestmark = pytest.mark.parametrize("command", UNITS)


def values(command, key):
    return re.findall(rf"(?m)^{key}=(.*)", UNITS[command].read_text())


def analyze(*words):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    return subprocess.run(["systemd-analyze", *words], capture_output=True, text=True, timeout=60)


def test_it_passes_verification(command):
    done = analyze("verify", UNITS[command])
    # A misspelt key is only reported, and leaves the status at 0.
    assert done.returncode == 0 and "mcp-portal" not in done.stdout + done.stderr, done.stderr


def test_it_is_hardened(command):
    """The threshold is an exposure of 2.0 out of 10."""
    done = analyze("security", "--offline=true", "--threshold=20", UNITS[command])
    assert done.returncode == 0, done.stdout + done.stderr


def test_it_has_time_to_finish_its_work(command, site):
    needed = _Server().cfg.graceful_timeout if command == "web" else Settings().max_call_timeout
    assert values(command, "ExecStart") == [f"/usr/bin/env mcp-portal {command}"]
    assert values(command, "KillMode") == ["mixed"]
    assert int(*values(command, "TimeoutStopSec")) > needed


def test_its_data_folder_is_the_one_that_it_may_write(command):
    variables = dict(each.split("=") for each in " ".join(values(command, "Environment")).split())
    assert load(variables).data_dir == "/var/lib/{}".format(*values(command, "StateDirectory"))
