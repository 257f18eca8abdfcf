"""`mcp-portal up` with its defaults."""

import statistics

from benchmarks.rig import cpu_seconds, megabytes, rig, together

SECONDS = 8


def calls():
    with rig() as portal:
        up = portal.installation.up()
        chat = portal.chat()
        together(portal, [chat] * 4, 2)
        times, _ = together(portal, [chat], SECONDS)
        yield "One caller, median", f"{statistics.median(times) * 1000:.1f} ms"

        before = cpu_seconds(up)
        times, whole = together(portal, [chat] * 16, SECONDS)
        slowest = statistics.quantiles(times, n=100)[98] * 1000
        yield "16 callers", f"{len(times) / whole:.0f} calls/s, 99th percentile {slowest:.0f} ms"
        spent = {name: now - before[name] for name, now in cpu_seconds(up).items() if name != "up"}
        shares = (
            f"{name} {used / len(times) * 1000:.2f} ms" for name, used in sorted(spent.items())
        )
        yield "CPU for each of those calls", ", ".join(shares)

        _, whole = together(portal, [chat] * 200, 0, seconds=2)
        yield "200 calls of 2 s at once", f"{whole:.2f} s"
        yield "Memory after that", f"{megabytes(up):.0f} MB"
