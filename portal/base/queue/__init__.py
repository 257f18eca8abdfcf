"""Sending RQ jobs and notifications through Redis.

The database is the record of all work, and workers search it for what Redis dropped. So a failure
to send is logged and not raised: it delays work and loses none.
"""

import logging
import threading
import time
from collections.abc import Callable
from enum import StrEnum
from functools import lru_cache
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.client import Pipeline
from redis.retry import Retry
from rq import Queue
from rq.serializers import JSONSerializer

from portal.base.clock import MAX_SKEW
from portal.base.database import after_commit
from portal.base.errors import Misconfigured
from portal.base.queue.redis_errors import log_redis_error
from portal.base.settings import settings

log = logging.getLogger(__name__)

SOCKET_TIMEOUT = 3
MAX_CONNECTIONS = 64
JOB_TTL = 3600
WAKE_CHANNEL = "portal:wake"
INTERRUPT_CHANNEL = "portal:interrupt"
WORKERS_KEY = "portal:workers"
#: A worker that has sent no heartbeat for this many seconds counts as dead.
WORKER_TTL = 10
BATCH_SECONDS = 0.1
_paused_until = 0.0


class QueueName(StrEnum):
    """Each RQ queue has threads of its own, so that one kind of work never waits for another."""

    CALLS = "calls"
    DISCOVERY = "discovery"
    BACKGROUND = "background"


def client() -> redis.Redis:
    return _client(settings().redis_url or f"unix://{settings().private_redis_socket}")


@lru_cache(maxsize=4)
def _client(url: str) -> redis.Redis:
    try:
        pool = _connection_pool(url)
        # Not connected. An unknown option in the URL would otherwise fail at every command.
        pool.connection_class(**pool.connection_kwargs)
    except (TypeError, ValueError, redis.RedisError):
        # The library's message may quote a part of the password.
        raise Misconfigured(
            "REDIS_URL is malformed, or has an option that its scheme does not take. "
            "Percent-encode its password, and use rediss:// with the ssl_ options."
        ) from None
    return redis.Redis(connection_pool=pool)


def _connection_pool(url: str) -> redis.BlockingConnectionPool:
    # A blocking pool, so that a thousand threads share a few sockets.
    return redis.BlockingConnectionPool.from_url(
        url,
        max_connections=MAX_CONNECTIONS,
        timeout=SOCKET_TIMEOUT,
        socket_timeout=SOCKET_TIMEOUT,
        socket_connect_timeout=1,
        retry=Retry(NoBackoff(), 0),
        protocol=2,
    )


def rq_queue(name: str) -> Queue:
    return _rq_queue(str(name), client())


@lru_cache(maxsize=16)
def _rq_queue(name: str, connection: redis.Redis) -> Queue:
    """Jobs are JSON: with RQ's default, pickle, whoever could write to Redis could run code."""
    return Queue(name, connection=connection, serializer=JSONSerializer)


def enqueue(name: QueueName, function: str, row_id: str) -> None:
    """After the commit, have a worker call the `@job` function of that dotted name with the id.

    The job's id is derived from both, so a job that is enqueued again while it waits runs once.
    """
    job_id = f"{function.rpartition('.')[2]}-{row_id}"
    job_data = Queue.prepare_data(function, args=[row_id], job_id=job_id)

    def add_job(pipeline: Pipeline) -> None:
        # `enqueue_many` needs no transaction, and RQ's own `ttl` would take three commands.
        [job] = rq_queue(name).enqueue_many([job_data], pipeline=pipeline)
        pipeline.expire(job.key, JOB_TTL)

    after_commit(lambda: send("enqueue a job", add_job))


def wake(*topics: str) -> None:
    """After the commit, wake whoever waits on any of these row ids, in every process."""
    publish(WAKE_CHANNEL, " ".join(topics))


class Batch:
    """Collects topics, and publishes them from another thread `seconds` after the first."""

    def __init__(self, channel: str, seconds: float) -> None:
        self._channel, self._seconds = channel, seconds
        self._lock = threading.Lock()
        self._topics: set[str] = set()

    def add(self, topic: str) -> None:
        with self._lock:
            if not self._topics:
                try:
                    threading.Timer(self._seconds, self._flush).start()
                except RuntimeError:
                    log.warning("The system allows no more threads, so a notification is dropped.")
                    return
            self._topics.add(topic)

    def _flush(self) -> None:
        with self._lock:
            topics, self._topics = self._topics, set()
        publish(self._channel, " ".join(topics))


_wake_batch = Batch(WAKE_CHANNEL, BATCH_SECONDS)


def wake_batched(topic: str) -> None:
    """`wake` for a change that is not urgent. Each message costs every web process some work."""
    after_commit(lambda: _wake_batch.add(topic))


def interrupt(call_id: str) -> None:
    """After the commit, tell the worker that runs this call to abort it."""
    publish(INTERRUPT_CHANNEL, call_id)


def publish(channel: str, message: str) -> None:
    """After the commit, send a message to the `Subscriber` of that channel in every process."""
    after_commit(lambda: send("publish a notification", lambda to: to.publish(channel, message)))


def send(action: str, add_commands: Callable[[Pipeline], object]) -> list[Any]:
    """Send commands in one round trip. If that fails, log `action` and return no replies."""
    global _paused_until
    if time.monotonic() < _paused_until:
        return []
    try:
        with client().pipeline(transaction=False) as pipeline:
            add_commands(pipeline)
            return pipeline.execute()
    except redis.RedisError as error:
        if isinstance(error, redis.TimeoutError):
            # A Redis that hangs would otherwise cost every request a whole timeout.
            _paused_until = time.monotonic() + SOCKET_TIMEOUT
        log_redis_error(action, error)
        return []


def report_worker(name: str, alive: bool = True) -> None:
    """The heartbeat of a worker process, which `live_workers` counts."""
    now = time.time()

    def report(pipeline: Pipeline) -> None:
        if alive:
            pipeline.zadd(WORKERS_KEY, {name: now})
        else:
            pipeline.zrem(WORKERS_KEY, name)
        pipeline.zremrangebyscore(WORKERS_KEY, 0, now - WORKER_TTL)

    send("send the worker's heartbeat", report)


def live_workers() -> int:
    """Worker processes with a recent heartbeat. Raises `redis.RedisError` while Redis is down."""
    # A heartbeat from far in the future was sent before the clock was stepped back.
    now = time.time()
    return int(client().zcount(WORKERS_KEY, now - WORKER_TTL, now + 6 * MAX_SKEW))


def depth(name: QueueName) -> int:
    """How many jobs wait in a queue. Raises `redis.RedisError` while Redis is down."""
    return rq_queue(name).count
