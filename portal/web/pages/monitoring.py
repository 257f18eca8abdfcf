"""Health checks for load balancers and supervisors, and metrics in Prometheus's text format."""

import hmac
from collections.abc import Iterator, Mapping
from itertools import accumulate

import redis
from flask import Response, abort, request
from flask.typing import ResponseReturnValue
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from portal.access.calls.lookup import count_unfinished, longest_queued_seconds
from portal.actions.readiness import readiness_problem
from portal.base import queue
from portal.base.database import UNAVAILABLE, release
from portal.base.queue.redis_errors import log_redis_error
from portal.base.settings import settings
from portal.base.telemetry import metrics
from portal.web.pages.routing import Permission, page

PREFIX = "mcp_portal_"
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@page("/healthz", Permission.PUBLIC)
def alive() -> ResponseReturnValue:
    return {"status": "ok"}


@page("/readyz", Permission.PUBLIC)
def ready() -> ResponseReturnValue:
    """200 once a call could run."""
    if problem := readiness_problem():
        return {"error": {"code": "not_ready", "message": problem, "details": []}}, 503
    return {"status": "ready"}


# Public only in that it has a credential of its own.
@page("/metrics", Permission.PUBLIC)
def scrape() -> Response:
    if not (token := settings().metrics_token):
        abort(404)
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    matches = hmac.compare_digest(given.strip().encode("latin-1"), token.encode())
    if scheme.lower() != "bearer" or not matches:
        message = "Send MCP_PORTAL_METRICS_TOKEN as `Authorization: Bearer <token>`.\n"
        return Response(message, 401, {"WWW-Authenticate": "Bearer"}, mimetype="text/plain")
    return Response(generate_latest(_InstallationCollector()), content_type=CONTENT_TYPE)


class _InstallationCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        """If the database or Redis is down, report that and still return the other's metrics."""
        for part, read in (("database", _from_database), ("redis", _from_redis)):
            try:
                found = list(read())
            except redis.RedisError as error:
                log_redis_error("read the metrics", error)
                found = []
            except UNAVAILABLE:
                found = []
            release()
            yield _gauge(f"{part}_up", "1 if it answered this scrape.", bool(found))
            yield from found


def _gauge(name: str, help_text: str, value: float) -> Metric:
    return GaugeMetricFamily(PREFIX + name, help_text, value)


def _gauges(name: str, help_text: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(PREFIX + name, help_text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _from_database() -> Iterator[Metric]:
    yield _gauges("calls", "Calls that are open or uncertain now.", "status", count_unfinished())
    yield _gauge(
        "longest_queued_seconds", "The wait of the oldest queued call.", longest_queued_seconds()
    )


def _from_redis() -> Iterator[Metric]:
    metrics.flush()
    totals = metrics.totals()
    yield _gauge("workers", "Worker processes that take jobs.", queue.live_workers())
    depths = {str(name): queue.depth(name) for name in queue.QueueName}
    yield _gauges("jobs_waiting", "Jobs that no worker has taken yet.", "queue", depths)
    for metric in metrics.ALL:
        yield _family(metric, totals)


def _family(metric: metrics.Metric, totals: dict[metrics.Series, float]) -> Metric:
    # A series that has no value for the last label is shown without it.
    name, label_names = PREFIX + metric.name, (*metric.labels, "connection")
    label_sets = sorted({labels for each, labels, _ in totals if each == metric.name})
    if isinstance(metric, metrics.Counter):
        counter = CounterMetricFamily(name, metric.help, labels=label_names)
        for labels in label_sets:
            counter.add_metric(labels, totals[metric.name, labels, None])
        return counter
    histogram = HistogramMetricFamily(name, metric.help, labels=label_names)
    bounds = [floatToGoString(bound) for bound in metrics.BUCKETS]  # type: ignore[no-untyped-call]
    for labels in label_sets:
        counts = (totals.get((metric.name, labels, bucket), 0) for bucket in range(len(bounds)))
        buckets = list(zip(bounds, accumulate(counts), strict=True))
        histogram.add_metric(labels, buckets, totals.get((metric.name, labels, metrics.SUM), 0))
    return histogram
