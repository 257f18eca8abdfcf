"""An RQ worker that runs hundreds of jobs at once on a thread pool.

The database is the record of all work, so RQ's own record of results, retries and executions is
left out. It would cost 57 Redis commands a job, and its retries could send a call twice.
"""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from functools import partial

import redis
from rq import Queue, SimpleWorker
from rq.exceptions import DequeueTimeout, DeserializationError
from rq.job import Job
from rq.worker import WorkerStatus
from rq.worker_registration import clean_worker_registry

from portal.base.database import UNAVAILABLE, release
from portal.base.queue import SOCKET_TIMEOUT, WORKER_TTL, client, rq_queue
from portal.base.queue.redis_errors import log_redis_error
from portal.base.telemetry import logs
from portal.base.thread_pool import ThreadPool
from worker.runtime.registry import JOBS

log = logging.getLogger(__name__)

DEQUEUE_SECONDS = 1
HEARTBEAT_SECONDS = 3
RETRY_SECONDS = 0.25
STOP_JOB_TTL = 5


def guarded(work: Callable[[], None]) -> None:
    """Run `work` and log its failure. What it left undone is due again."""
    try:
        work()
    except UNAVAILABLE as error:
        log.warning("The database is unavailable (%s).", type(error).__name__)
    except (Exception, SystemExit):  # a hook may call `sys.exit`
        log.exception("Background work failed.")
    finally:
        release()


class ThreadedWorker(SimpleWorker):
    """Serves one queue.

    `serve` takes the place of RQ's `work`, which needs the main thread for its signal handlers
    and exits on some Redis errors.
    """

    def __init__(self, queue_name: str, threads: int, process_name: str) -> None:
        self._queue = rq_queue(queue_name)
        super().__init__(
            [self._queue],
            name=f"{process_name}-{queue_name}",
            connection=client(),
            serializer=self._queue.serializer,
            prepare_for_work=False,  # it would fail while Redis is down
            worker_ttl=WORKER_TTL,
        )
        self.hostname, self.pid = socket.gethostname(), os.getpid()
        # A job on this second queue ends a blocking dequeue at once. With two queues RQ also uses
        # BLPOP, where for one it would use BLMOVE, which Redis 6.0 lacks.
        self._stop_queue = rq_queue(f"stop-{self.name}")
        self._stopping = threading.Event()
        self._free_threads = threading.Semaphore(threads)
        self._pool = ThreadPool(queue_name, threads)
        # Start one thread, so that jobs still run if the system later refuses to start others.
        self._pool.submit(lambda: None).result()
        self._next_heartbeat = 0.0
        self._dequeuing: redis.Redis | None = None

    @property
    def connection_timeout(self) -> int:
        """RQ raises the shared client's socket timeout to this value, so keep it as it is."""
        return SOCKET_TIMEOUT

    def serve(self) -> None:
        """Take jobs until `ask_to_stop`, through any outage of Redis; then finish those begun."""
        while not self._stopping.is_set():
            try:
                self._take_job()
            except redis.RedisError as error:
                log_redis_error("take a job", error)
                self._stopping.wait(RETRY_SECONDS)
            except Exception:
                # If this loop ended, the process would look alive and run nothing.
                log.exception("A job could not be taken.")
                self._stopping.wait(RETRY_SECONDS)
        if self._dequeuing:
            self._dequeuing.close()
        self._pool.shutdown()
        try:
            self.register_death()  # type: ignore[no-untyped-call]
        except redis.RedisError as error:
            log_redis_error("unregister the worker", error)

    def ask_to_stop(self) -> None:
        self._stopping.set()
        # Not `enqueue`, which would list the stop queue in `rq info` for good.
        job = self._stop_queue.create_job("stop")
        try:
            with self.connection.pipeline() as pipeline:
                job.save(pipeline=pipeline)
                self._stop_queue.push_job_id(job.id, pipeline=pipeline)
                pipeline.expire(job.key, STOP_JOB_TTL)
                pipeline.expire(self._stop_queue.key, STOP_JOB_TTL)
                pipeline.execute()
        except redis.RedisError as error:
            log_redis_error("wake the worker to stop it", error)

    def _take_job(self) -> None:
        """Wait for a free thread first, so that a full worker leaves jobs to the other workers."""
        if not self._free_threads.acquire(timeout=DEQUEUE_SECONDS):
            self._send_heartbeat(WorkerStatus.BUSY)
            return
        job = None
        try:
            self._send_heartbeat(WorkerStatus.IDLE)
            job = self._dequeue()
        finally:
            if job is None:
                self._free_threads.release()
        if job is not None:
            self.execute_job(job, self._queue)

    def _send_heartbeat(self, state: WorkerStatus) -> None:
        """Keep this worker and its queue listed in `rq info`, also after Redis was emptied."""
        if time.monotonic() < self._next_heartbeat:
            return
        self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        if not self.connection.exists(self.key):
            clean_worker_registry(self._queue)  # forget workers that were killed
            self.register_birth()  # type: ignore[no-untyped-call]
        with self.connection.pipeline() as pipeline:
            pipeline.sadd(Queue.redis_queues_keys, self._queue.key)
            self.set_state(state, pipeline=pipeline)
            self.heartbeat(pipeline=pipeline)
            pipeline.execute()

    def _dequeue(self) -> Job | None:
        # A client that keeps one connection, which saves three trips to the pool for each job.
        self._dequeuing = self._dequeuing or self.connection.client()
        queues = [self._stop_queue, self._queue]
        try:
            found = Queue.dequeue_any(
                queues, DEQUEUE_SECONDS, self._dequeuing, serializer=self.serializer
            )
        except DequeueTimeout:
            return None
        if found is None:
            return None
        job, source = found
        # RQ skips an id whose job is gone, so a job that was enqueued twice runs once.
        # `Job.delete` would also clear registries that the job was never in.
        self._dequeuing.delete(job.key)
        return job if source == self._queue else None

    def execute_job(self, job: Job, queue: Queue) -> None:
        """Hand the job to the pool. The caller has acquired `_free_threads` for it."""
        try:
            self._pool.submit(self._run_job, job)
        except RuntimeError:
            # The pool has queued the job all the same, for one of the threads that it has.
            log.warning("The system allows no more threads, so a job waits.")
            self._stopping.wait(RETRY_SECONDS)

    def _run_job(self, job: Job) -> None:
        try:
            with logs.context(jobId=job.id):
                guarded(partial(_call_registered_function, job))
        finally:
            self._free_threads.release()


def _call_registered_function(job: Job) -> None:
    """Not `Job.perform`, which would import and call any function that the job names."""
    try:
        function = JOBS[job.func_name or ""]
        [row_id] = job.args
    except (KeyError, ValueError, DeserializationError):
        log.error("Redis held a job that this program does not have.")
    else:
        function(row_id)
