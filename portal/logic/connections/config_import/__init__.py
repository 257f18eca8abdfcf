"""Converting the servers in another tool's configuration file to connection documents.

An import never silently widens access: a key that nothing here reads is named in a warning.

A `${...}` placeholder is never filled in from the environment, which holds the host's secrets, not
the user's.
"""
