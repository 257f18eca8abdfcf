#!/bin/sh
# Sends the audit log's new entries to a syslog collector, as JSON, and exits. Needs curl, jq and
# logger. After a failure, the next run sends the unfinished page again.
set -eu
: "${PORTAL_URL:?}" "${PORTAL_TOKEN:?}" "${SYSLOG_HOST:?}" "${SYSLOG_PORT:=514}" "${CURSOR_FILE:?}"

after=$(cat "$CURSOR_FILE" 2>/dev/null || echo 0)
while :; do
    # The token goes through standard input, since other users can read a command's arguments.
    page=$(printf 'Authorization: Bearer %s' "$PORTAL_TOKEN" |
        curl -sS --fail-with-body --max-time 60 --header @- \
            "$PORTAL_URL/api/v1/admin/audit/feed?after=$after&limit=500${FEED_OPTIONS:-}") || {
        printf '%s\n' "$page" >&2
        exit 1
    }
    next=$(printf '%s' "$page" | jq -e .next)
    [ "$next" != "$after" ] || exit 0
    printf '%s' "$page" | jq -c '.entries[]' |
        logger --tcp --server "$SYSLOG_HOST" --port "$SYSLOG_PORT" --size 1048576 --tag mcp-portal
    echo "$next" >"$CURSOR_FILE.new"
    mv "$CURSOR_FILE.new" "$CURSOR_FILE"
    after=$next
done
