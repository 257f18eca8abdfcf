"""The `mcp-portal` command."""

import importlib
import pkgutil
from typing import Any

import click

from portal.base.errors import PortalError
from portal.cli import commands


class _Commands(click.Group):
    """A module of `commands` for each, imported only when it is run.

    So a small command starts quickly, and a process holds only its own code.
    """

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [found.name.replace("_", "-") for found in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(
            importlib.import_module(f"{commands.__name__}.{name}"), name
        )
        return command

    def invoke(self, ctx: click.Context) -> Any:
        from portal.base.database import UNAVAILABLE

        try:
            return super().invoke(ctx)
        except PortalError as error:
            raise click.ClickException(error.message) from None
        except UNAVAILABLE as error:
            cause = str(error).strip().splitlines()[0]
            raise click.ClickException(f"The database is unavailable: {cause}") from None


@click.group(cls=_Commands)
@click.version_option(package_name="mcp-portal")
def main() -> None:
    """Let chat assistants use remote MCP tools safely."""
