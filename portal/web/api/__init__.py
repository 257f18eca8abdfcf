"""The HTTP API. Every module here is imported when the application is made."""
