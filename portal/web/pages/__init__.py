"""Pages. Every module here is imported when the application is made."""
