"""Metrics are counted in memory, and each process regularly flushes them to totals in Redis.

So any web process can report for all machines, and a total does not fall when a process ends.
An emptied Redis starts the totals again, which Prometheus reads as any other counter reset.
"""

import atexit
import threading
import time
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass

import redis
import simplejson

from portal.base import queue
from portal.base.queue.redis_errors import log_redis_error

FLUSH_SECONDS = 2
TOTALS_KEY = "portal:metrics"
# The series with a `connection` label. Apart, because an earlier release would show each of them
# as a duplicate of the series without it.
CONNECTION_TOTALS_KEY = "portal:metrics:by-connection"
CONNECTIONS_KEY = "portal:metrics:connections"
#: Administrators can make any number of shared connections. Later ones share one label.
MAX_CONNECTIONS = 200
OTHER_CONNECTIONS = "other"
BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, float("inf"))
SUM = "sum"

#: A metric's name, its labels' values, and for a histogram a bucket's number or `SUM`.
Series = tuple[str, tuple[str, ...], int | str | None]

_lock = threading.Lock()
#: By series and shared connection.
_unflushed: defaultdict[tuple[Series, str | None], float] = defaultdict(float)
ALL: list["Metric"] = []


@dataclass(frozen=True)
class Metric:
    """A label's values must come from a small, fixed set: each is kept in Redis for ever.

    Counts that name a shared connection get `connection` as one more label, after these.
    """

    name: str
    help: str
    labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        ALL.append(self)


class Counter(Metric):
    def add(self, *labels: str, amount: int = 1, connection: str | None = None) -> None:
        with _lock:
            _unflushed[(self.name, labels, None), connection] += amount


class Histogram(Metric):
    def observe(self, seconds: float, *labels: str, connection: str | None = None) -> None:
        with _lock:
            _unflushed[(self.name, labels, bisect_left(BUCKETS, seconds)), connection] += 1
            _unflushed[(self.name, labels, SUM), connection] += max(seconds, 0)


REQUESTS = Counter("http_requests_total", "Requests answered.", ("method", "route", "status"))
REQUEST_SECONDS = Histogram(
    "http_request_seconds", "Time to answer a request that did not ask to wait.", ("route",)
)
CALL_CHANGES = Counter("call_changes_total", "Calls that entered each status.", ("status",))
CALL_ERRORS = Counter("call_errors_total", "Calls that failed or turned uncertain.", ("code",))
QUEUED_SECONDS = Histogram("call_queued_seconds", "Time from queued to running.")
RUNNING_SECONDS = Histogram("call_running_seconds", "Time from running to an outcome.")
ROWS_CLEARED = Counter("retention_deleted_total", "Rows that retention deleted.", ("kind",))


@atexit.register
def flush() -> None:
    """Counts are kept while Redis is down. A failed write is not retried: it may have counted."""
    global _unflushed
    if not _unflushed:
        return
    try:
        queue.client().ping()
        with _lock:
            counts, _unflushed = _unflushed, defaultdict(float)
        labelled = _labelled({connection for _, connection in counts if connection})
        pipeline = queue.client().pipeline()
        for ((name, labels, part), connection), amount in counts.items():
            if connection:
                labels += (connection if connection in labelled else OTHER_CONNECTIONS,)
            key = CONNECTION_TOTALS_KEY if connection else TOTALS_KEY
            pipeline.hincrbyfloat(key, simplejson.dumps((name, labels, part)), amount)
        pipeline.execute()
    except redis.RedisError as error:
        log_redis_error("store the metrics", error)


def _labelled(connections: set[str]) -> set[str]:
    """Those of `connections` that are among the first `MAX_CONNECTIONS` of the installation."""
    if not connections:
        return set()
    pipeline = queue.client().pipeline()
    pipeline.zadd(CONNECTIONS_KEY, dict.fromkeys(connections, time.time()), nx=True)
    pipeline.zremrangebyrank(CONNECTIONS_KEY, MAX_CONNECTIONS, -1)
    pipeline.zrange(CONNECTIONS_KEY, 0, -1)
    return connections & {name.decode() for name in pipeline.execute()[-1]}


def start_flush_thread() -> None:
    """For a process without timers. A thread does not survive a fork, so call it after one."""

    def repeat() -> None:
        while True:
            time.sleep(FLUSH_SECONDS)
            flush()

    if all(thread.name != "metrics" for thread in threading.enumerate()):
        threading.Thread(target=repeat, name="metrics", daemon=True).start()


def totals() -> dict[Series, float]:
    """The totals of all processes. Raises `redis.RedisError` while Redis is down."""
    found = {}
    for key in (TOTALS_KEY, CONNECTION_TOTALS_KEY):
        for series, amount in queue.client().hgetall(key).items():
            name, labels, part = simplejson.loads(series)
            found[name, tuple(labels), part] = float(amount)
    return found
