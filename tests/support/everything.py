"""npm's reference server, `@modelcontextprotocol/server-everything`, on loopback."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

PROGRAM = (
    Path(__file__).parents[1] / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
)
# By itself it listens on every interface, and cannot report a port that the system chose.
LOOPBACK_ONLY = """
import { Server } from "node:net";
const listen = Server.prototype.listen;
console.log = console.error = () => {};
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => process.stdout.write(`${this.address().port}\\n`));
};
"""


@contextmanager
def everything_server():
    """Yields its URL."""
    node = shutil.which("node")
    if not node or not PROGRAM.exists():
        pytest.skip("needs Node, and `npm install` in tests/")
    preload = f"data:text/javascript,{quote(LOOPBACK_ONLY)}"
    command = [node, "--import", preload, PROGRAM, "streamableHttp"]
    # An empty environment, because one of its tools returns it.
    with subprocess.Popen(command, env={}, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        finally:
            process.kill()
