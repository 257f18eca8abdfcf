import click

from portal.actions.sign_in.setup import setup_link
from portal.base.settings import settings
from portal.cli.common import start_service
from portal.cli.supervisor import run_portal


@click.command()
def up() -> None:
    """Run the whole portal on this machine, with a Redis of its own unless one is set."""
    start_service()
    run_portal(
        when_ready=lambda: click.echo(f"MCP Portal is running at {settings().base_url}"),
        before_start=_print_setup_link,
    )


def _print_setup_link() -> None:
    if link := setup_link():
        click.echo(f"There is no administrator yet. This link sets one up, once: {link}")
