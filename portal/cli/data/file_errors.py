"""A full disk or a missing folder, said plainly."""

from collections.abc import Iterator
from contextlib import contextmanager

import click


@contextmanager
def explained(failure: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.ClickException(f"{failure}: {error}") from None
