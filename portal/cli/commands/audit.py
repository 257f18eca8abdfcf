import re

import click

from portal.access.audit.chain import read_chain, seal_at
from portal.actions.audit import COMMAND_LINE, sealing, verification
from portal.base.crypto import keys
from portal.cli.common import tenant_argument
from portal.logic.audit.chain import SEAL_LENGTH, Walk, published
from portal.logic.invisible_characters import HIDDEN
from portal.models.people import Tenant

_SEAL = re.compile(rf"([0-9]{{1,18}})-([0-9a-f]{{{SEAL_LENGTH}}})")


@click.group()
def audit() -> None:
    """Check the seals of audit logs."""


def _parse_seal(text: str) -> tuple[int, str]:
    if not (match := _SEAL.fullmatch(text.strip().lower())):
        raise ValueError(f"A seal is a number, a hyphen and {SEAL_LENGTH} hexadecimal digits.")
    return int(match[1]), match[2]


@audit.command()
@tenant_argument
@click.option("--seal", type=_parse_seal, metavar="SEAL", help="One that the log must still have.")
def verify(tenant: Tenant, seal: tuple[int, str] | None) -> None:
    """Print the newest seal, or the first entries that were changed, removed or inserted."""
    keys.require_existing()
    walk = Walk()
    for _ in verification.verify(tenant, walk):
        pass
    for fault in walk.faults:
        click.echo(HIDDEN.sub(" ", fault))
    if walk.faults:
        raise click.ClickException(f"The audit log of {tenant.slug} failed verification.")
    if seal:
        _compare(tenant, *seal)
    click.echo(f"Entries verified: {walk.entries}.", err=True)
    if walk.late:
        note = "Sealed late, as after an upgrade or while no worker ran, so unproven until then"
        click.echo(f"{note}: {walk.late}.", err=True)
    click.echo(published(walk.seq, str(walk.seal)))


def _compare(tenant: Tenant, seq: int, seal: str) -> None:
    chain = read_chain(tenant.id)
    if seq > chain.seq:
        raise click.ClickException(
            f"Entry number {chain.seq + 1} was removed, with all after it: the log was cut off, "
            "or restored from a backup."
        )
    stored = seal_at(tenant.id, chain, seq)
    # Its age is checked, or a rewritten log could put an expired entry in its place.
    if stored is None and seal <= chain.expired_until:
        click.echo("Retention has deleted that seal's entry. The log goes on after it.", err=True)
    elif stored != seal:
        raise click.ClickException(
            f"Entry number {seq} has another seal: the log was rewritten, restored or resealed."
        )


@audit.command()
@tenant_argument
@click.confirmation_option(prompt="Earlier seals and feed cursors will stop working. Go on?")
def reseal(tenant: Tenant) -> None:
    """Accept the log as it stands, after a failure or the loss of a key, and seal it anew."""
    keys.require_existing()
    sealing.reseal(COMMAND_LINE, tenant)
    click.echo("Began a new chain. Workers now seal every entry again.")
