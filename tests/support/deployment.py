"""`site` as it runs in production: two web processes behind nginx with TLS, and two workers."""

import re
import shutil

import msgspec
import pytest
import requests
import trustme

from portal.base import settings as configuration
from tests.support.cluster import status_of
from tests.support.forked_commands import ForkedCommand
from tests.support.installation import Installation
from tests.support.programs import ROOT, eventually, free_port


def start_nginx(installation, port):
    """With the example file, changed only in its addresses and paths. Gives the CA's file."""
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not program:
        pytest.skip("nginx is not installed")
    folder, authority = installation.folder, trustme.CA()
    certificate = authority.issue_cert("127.0.0.1", "localhost")
    certificate.cert_chain_pems[0].write_to_path(folder / "chain.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    authority.cert_pem.write_to_path(folder / "authority.pem")
    example = (ROOT / "config/nginx.example.conf").read_text()
    example = example.replace(":8000", f":{installation.port}")
    example = example.replace("listen 443", f"listen 127.0.0.1:{port}")
    example = re.sub("/etc/ssl/portal|/var/log/nginx", str(folder), example)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}\n"
        f"http {{ access_log off; {scratch}\n{example} }}"
    )
    installation.start("-e", "stderr", "-c", folder / "nginx.conf", command=[program])
    return str(folder / "authority.pem")


class Deployment(Installation):
    """Its processes take the test's own settings, and restart when `site.configure` is called."""

    def __init__(self, site):
        super().__init__(site.folder / "deployment")
        self.web, self.workers = [], []
        port = free_port()
        self.authority = start_nginx(self, port)
        site.configure(
            port=self.port,
            public_url=f"https://127.0.0.1:{port}",
            trusted_proxies=1,
            web_processes=2,
        )
        site.on_configure = self._restart

    def _start(self, command):
        values = msgspec.structs.asdict(configuration.settings()).items()
        variables = {configuration.variable(k): str(v) for k, v in values if v is not None}
        log = self.folder / f"{len(self.processes)}-{command}.log"
        self.processes.append(ForkedCommand(command, log, self.env | variables))
        return self.processes[-1]

    def start_web(self):
        self.web = [self._start("web")]
        eventually(lambda: status_of(f"{self.url}/healthz") == 200, 90)
        public = f"{configuration.settings().base_url}/healthz"
        eventually(
            lambda: requests.get(public, verify=self.authority, timeout=30).ok,
            ignoring=[requests.RequestException],
        )

    def start_workers(self):
        self.workers = [self._start("worker") for _ in range(2)]
        for worker in self.workers:
            eventually(lambda worker=worker: worker.has_logged("is ready"), 90)

    def stop_workers(self):
        while self.workers:
            self.workers.pop().stop()

    def _restart(self):
        if self.web:
            self.web[0].kill()
            self.start_web()
        if self.workers:
            self.stop_workers()
            self.start_workers()
