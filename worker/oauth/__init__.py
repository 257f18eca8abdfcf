"""The client side of MCP authorization. Nothing here reads or writes the database."""
