"""A message as an email, and the wording of those about passwords and factors."""

from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate
from html import escape

from portal.logic.notifications.messages import Line, Message, display_name

INVITATION_EVENT = "invitation"
RESET_EVENT = "password_reset"
FACTORS_EVENT = "factors_changed"

# Mail programs drop style sheets more often than inline styles. The text and the background have
# no colour of their own, so that they follow the reader's dark mode.
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
</head>
<body style="margin:0;padding:24px 16px;font:16px/1.5 system-ui,'Segoe UI',sans-serif">
<div style="max-width:560px;margin:0 auto;overflow-wrap:anywhere">
<p style="margin:0;font-size:14px;opacity:.75">MCP Portal</p>
<h1 style="margin:4px 0 16px;font-size:22px;line-height:1.3">{title}</h1>
{lines}
<p style="margin:24px 0"><a href="{url}" style="display:inline-block;padding:10px 18px;
border-radius:8px;background:#4149d6;color:#fff;font-weight:600;text-decoration:none"
>{action}</a></p>
<p style="padding-top:16px;border-top:1px solid #8886;font-size:14px;opacity:.75">{footer}</p>
</div>
</body>
</html>
"""


def build_email(
    message: Message, sender: Address, recipient: str, message_id: str, created_at: float
) -> EmailMessage:
    """`message_id` is the same for each attempt, so that a mailbox can drop a repeat.

    Raises `ValueError` if the recipient cannot be written in a header.
    """
    # `email` decodes what looks like an encoded word, line breaks and all.
    if "=?" in recipient:
        raise ValueError("the address looks like an encoded word")
    username, _, domain = recipient.rpartition("@")
    email = EmailMessage()
    email["From"], email["To"] = sender, Address(username=username, domain=domain)
    email["Subject"] = message.title.replace("=?", "= ?")
    email["Date"] = formatdate(created_at, usegmt=True)
    email["Message-ID"] = f"<{message_id}@{sender.domain}>"
    email["Auto-Submitted"] = "auto-generated"
    email.set_content(_as_text(message), cte="quoted-printable")
    email.add_alternative(_as_html(message), subtype="html", cte="quoted-printable")
    return email


def _as_text(message: Message) -> str:
    lines = [f"{line.text}\n{line.url}".strip() for line in message.lines]
    return "\n\n".join([*lines, f"{message.action}:\n{message.url}", message.footer])


def _as_html(message: Message) -> str:
    def paragraph(line: Line) -> str:
        link = f' <a href="{escape(line.url)}">Open</a>' if line.url else ""
        return f"<p>{escape(line.text)}{link}</p>"

    return _PAGE.format(
        title=escape(message.title),
        lines="\n".join(map(paragraph, message.lines)),
        url=escape(message.url),
        action=escape(message.action),
        footer=escape(message.footer),
    )


def password_link_message(event: str, email: str, tenant: str, expires: str) -> Message:
    """Without its link, which is a secret and is added when the message is sent."""
    tenant = display_name(tenant)
    terms = Line(f"The link works once, until {expires}.")
    if event == INVITATION_EVENT:
        welcome = Line(
            f"{tenant} has made you an account, {email}, in MCP Portal. There you connect tools "
            "to your chat assistants, and approve what they do."
        )
        footer = "If you did not expect this, you can ignore it."
        title = f"You are invited to MCP Portal at {tenant}"
        return Message(title, [welcome, terms], "", "Choose a password", footer)
    reason = Line(f"A new password was requested for {email} at {tenant}.")
    effect = Line("Choosing one signs your browsers out and disconnects your assistants.")
    footer = "If you did not expect this, ignore it. Nothing changes unless the link is used."
    title = f"Reset your MCP Portal password at {tenant}"
    return Message(title, [reason, effect, terms], "", "Choose a new password", footer)


def factors_message(email: str, tenant: str, change: str, url: str) -> Message:
    tenant = display_name(tenant)
    lines = [Line(f"The second factors of {email} at {tenant} have changed. {change}")]
    footer = "If you did not expect this, change your password and tell an administrator at once."
    title = f"Your second factors at {tenant} have changed"
    return Message(title, lines, url, "See your second factors", footer)
