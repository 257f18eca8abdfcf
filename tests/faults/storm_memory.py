"""The progress of a storm, and the memory and CPU time that its processes take."""

import time
from contextlib import suppress

import psutil

from tests.faults.storm_report import say

SAMPLE_SECONDS, SAMPLES_PER_LINE, ROWS = 10, 3, 12


def _resident_mib(child):
    """With the processes that it has started. Zero while it is down."""
    with suppress(psutil.Error):
        parent = psutil.Process(child.pid)
        return sum(each.memory_info().rss for each in [parent, *parent.children(True)]) >> 20
    return 0


def _cpu_seconds():
    """Of the storm's own process, and of each that it has started."""
    own, seconds = psutil.Process(), {}
    for each in [own, *own.children(True)]:
        with suppress(psutil.Error):
            seconds[each] = sum(each.cpu_times()[:2])
    return seconds


def watch(cluster, accepted, stop):
    """Samples until `stop` is set, and gives a table of evenly spaced samples of memory."""
    named = {f"web {n}": web for n, web in enumerate(cluster.webs, 1)}
    named |= {f"worker {n}": worker for n, worker in enumerate(cluster.workers, 1)}
    samples, began, calls_before = [], time.monotonic(), 0
    # A process that has ended counts with its last sample.
    cpu, own = _cpu_seconds(), psutil.Process()
    all_at_start, own_at_start = sum(cpu.values()), cpu[own]
    while not stop.wait(SAMPLE_SECONDS):
        seconds, calls = round(time.monotonic() - began), accepted()
        samples.append([seconds, calls, *map(_resident_mib, named.values())])
        cpu |= _cpu_seconds()
        if len(samples) % SAMPLES_PER_LINE == 0:
            lately = (calls - calls_before) / (SAMPLE_SECONDS * SAMPLES_PER_LINE)
            calls_before, per_call = calls, 1000 / max(calls, 1)
            say(
                f"{calls} calls in {seconds} s: {calls / seconds:.0f}/s, lately {lately:.0f}/s;"
                f" CPU per call {(sum(cpu.values()) - all_at_start) * per_call:.1f} ms,"
                f" {(cpu[own] - own_at_start) * per_call:.1f} of them in the clients and servers"
            )
    shown = samples[:-1][:: len(samples) // ROWS + 1] + samples[-1:]
    rows = [["seconds", "calls", *named], *shown]
    return "\n".join("".join(f"{cell:>10}" for cell in row) for row in rows)
