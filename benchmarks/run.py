"""`make bench` runs every benchmark; `make bench ARGS="calls tools"` runs those named."""

import argparse
import os
import platform

from benchmarks import (
    audit_log,
    burst,
    destinations,
    distant_postgres,
    growth,
    injection,
    many_users,
    speed,
    ten_rules,
    usage,
)

BENCHMARKS = {
    each.__name__.replace("_", "-"): each
    for each in (
        speed.calls,
        growth.stored_calls,
        growth.tools,
        growth.rules,
        growth.tool_lists,
        growth.sizes,
        growth.held_polls,
        growth.postgres,
        distant_postgres.distant_postgres,
        ten_rules.ten_rules,
        ten_rules.ten_rules_on_postgres,
        burst.burst,
        burst.burst_on_postgres,
        destinations.destinations,
        audit_log.audit_log,
        injection.injection,
        many_users.users,
        usage.usage,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or BENCHMARKS
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in names:
        for label, figure in BENCHMARKS[name]():
            print(f"{label:<62}{figure}", flush=True)


if __name__ == "__main__":
    main()
