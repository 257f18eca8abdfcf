"""The operator's pages name everything that there is, and nothing that there is not."""

import re

import click
import msgspec

from portal.base.settings import Settings, variable
from portal.cli import main
from tests.support.observing import samples
from tests.support.programs import ROOT

SETTINGS = (ROOT / "docs/settings.md").read_text()


def test_every_setting_is_listed_with_its_default():
    listed = dict(re.findall(r"(?m)^\| `([A-Z_]+)` \| (?:`(.+?)` )?\|", SETTINGS))
    fields = msgspec.structs.fields(Settings)
    defaults = {field.name: "" if field.default is None else field.default for field in fields}
    assert listed == {variable(name): str(default).lower() for name, default in defaults.items()}


def commands(group, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name))


def test_every_command_is_listed():
    listed = re.findall(r"(?m)^\| `([a-z][a-z-]*(?: [a-z][a-z-]*)*)[ `]", SETTINGS)
    assert set(listed) == set(commands(main))


def test_every_metric_is_listed(site):
    site.configure(metrics_token="token")
    text = site.browser().get("/metrics", headers={"Authorization": "Bearer token"}).text
    assert samples(text)["redis_up",] == 1
    section = (ROOT / "docs/deployment.md").read_text().split("## Metrics")[1].split("\n## ")[0]
    first_cells = " ".join(re.findall(r"(?m)^\| (`.+?) \|", section))
    given = re.findall(r"# TYPE mcp_portal_(\w+)", text)
    assert set(re.findall(r"`(\w+)`", first_cells)) == set(given)
