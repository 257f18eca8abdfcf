import click

from portal.cli.common import start_service


@click.command()
def web() -> None:
    """Serve the pages and the API on gunicorn."""
    from portal.web.server import serve

    start_service()
    serve()
