"""`mcp-portal up` with its defaults, except that the quotas are raised out of reach."""

import statistics

from benchmarks.harness import benchmark_portal, call_concurrently, cpu_seconds, memory_megabytes

SECONDS = 8


def calls():
    with benchmark_portal() as portal:
        up = portal.installation.up()
        chat = portal.chat()
        call_concurrently(portal, [chat] * 4, 2)
        times, _ = call_concurrently(portal, [chat], SECONDS)
        yield "One caller, median", f"{statistics.median(times) * 1000:.1f} ms"

        before = cpu_seconds(up)
        times, elapsed = call_concurrently(portal, [chat] * 16, SECONDS)
        slowest = statistics.quantiles(times, n=100)[98] * 1000
        yield "16 callers", f"{len(times) / elapsed:.0f} calls/s, 99th percentile {slowest:.0f} ms"
        spent = {name: now - before[name] for name, now in cpu_seconds(up).items() if name != "up"}
        shares = (
            f"{name} {used / len(times) * 1000:.2f} ms" for name, used in sorted(spent.items())
        )
        yield "CPU for each of those calls", ", ".join(shares)

        _, elapsed = call_concurrently(portal, [chat] * 200, 0, seconds=2)
        yield "200 calls of 2 s at once", f"{elapsed:.2f} s"
        yield "Memory after that", f"{memory_megabytes(up):.0f} MB"
