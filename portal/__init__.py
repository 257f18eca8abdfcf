"""MCP Portal: remote MCP tools for chat assistants, with a person's approval."""
