"""The only code that talks to remote servers."""
