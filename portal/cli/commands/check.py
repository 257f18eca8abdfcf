import click

from portal.cli.checks import Inspection


@click.command()
def check() -> None:
    """Validate settings, hooks, connection files, keys, database and Redis. Changes nothing."""
    failed = []
    for remark in Inspection().remarks():
        is_error = remark.level == "error"
        click.echo(f"{remark.level:<8}{remark.part}: {remark.message}", err=is_error)
        failed += [remark.part] * is_error
    if failed:
        raise click.ClickException(f"The check failed: {', '.join(dict.fromkeys(failed))}.")
