"""A blocking Streamable HTTP client for both eras of the Model Context Protocol."""

from worker.mcp.client import McpClient
from worker.mcp.contract import Auth, AuthRefused, CallWatch, Catalog, FixedAuth, Limits
from worker.mcp.headers import header_problem
from worker.mcp.messages import LEGACY_VERSIONS, MODERN_VERSION

__all__ = [
    "LEGACY_VERSIONS",
    "MODERN_VERSION",
    "Auth",
    "AuthRefused",
    "CallWatch",
    "Catalog",
    "FixedAuth",
    "Limits",
    "McpClient",
    "header_problem",
]
