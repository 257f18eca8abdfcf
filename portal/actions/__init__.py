"""Every write. Pages, the API, commands and jobs call the same action."""
