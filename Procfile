release: mcp-portal migrate
web: MCP_PORTAL_BIND=${MCP_PORTAL_BIND:-0.0.0.0} exec mcp-portal web
worker: exec mcp-portal worker
