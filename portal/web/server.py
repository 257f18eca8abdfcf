"""Running the application on gunicorn."""

import threading
from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from gunicorn.workers.gthread import ThreadWorker

from portal.base.database import attach, database
from portal.base.processes import settle_memory
from portal.base.queue import long_polls
from portal.base.settings import settings
from portal.base.shares import request_slots
from portal.base.thread_pool import ThreadPool


class _Worker(ThreadWorker):  # type: ignore[misc]
    def get_thread_pool(self) -> ThreadPool:
        return ThreadPool("request", self.cfg.threads)

    def handle_exit(self, sig: int, frame: Any) -> None:
        """Answers the open long polls, so that a graceful stop does not wait for them."""
        # On a thread, because a signal handler must not wait for a lock.
        threading.Thread(target=long_polls.answer_all).start()
        super().handle_exit(sig, frame)


class _Logger(Logger):  # type: ignore[misc]
    """Sends gunicorn's own messages through the portal's JSON log."""

    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.propagate = True


class _Server(BaseApplication):  # type: ignore[misc]
    def load_config(self) -> None:
        config = settings()
        threads = request_slots.capacity()
        host = f"[{config.bind}]" if ":" in config.bind else config.bind
        options = {
            "bind": f"{host}:{config.port}",
            "workers": config.web_processes,
            "worker_class": _Worker,
            "threads": threads,
            # gunicorn keeps no connection alive unless this is above the thread count.
            "worker_connections": threads * 2,
            "keepalive": 75,
            "graceful_timeout": 10,
            "control_socket_disable": True,
            # Forwarded headers count only through MCP_PORTAL_TRUSTED_PROXIES.
            "forwarded_allow_ips": "",
            "loglevel": "warning",
            "logger_class": _Logger,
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
