"""Running the application on gunicorn."""

from typing import Any

from gunicorn.app.base import BaseApplication

from portal.base.database import attach, database
from portal.base.processes import settle_memory
from portal.base.settings import settings
from portal.web.server_log import ServerLog

# Threads that held polls can never take, so that pages are always served.
SPARE_THREADS = 64


class _Server(BaseApplication):  # type: ignore[misc]
    def load_config(self) -> None:
        chosen = settings()
        threads = chosen.max_held_polls + SPARE_THREADS
        host = f"[{chosen.bind}]" if ":" in chosen.bind else chosen.bind
        options = {
            "bind": f"{host}:{chosen.port}",
            "workers": chosen.web_processes,
            "worker_class": "portal.web.thread_worker.Worker",
            "threads": threads,
            # gunicorn keeps no connection alive unless this is above the thread count.
            "worker_connections": threads * 2,
            "keepalive": 75,
            "graceful_timeout": 10,
            "control_socket_disable": True,
            # Forwarded headers count only through MCP_PORTAL_TRUSTED_PROXIES.
            "forwarded_allow_ips": "",
            "loglevel": "warning",
            "logger_class": ServerLog,
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from portal.web.app import create_app

        attach()
        app = create_app()
        settle_memory()
        return app


def serve() -> None:
    # A connection must not be carried across the fork.
    database.close_all()
    _Server().run()
