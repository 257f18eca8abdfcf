"""Sending mail. The host chose the server, so the network policy and the proxy do not apply."""

import smtplib
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage
from functools import lru_cache

from portal.base.database import release
from portal.base.settings.smtp import STARTTLS, TLS, SmtpServer
from worker.net.sockets import tls_context

TIMEOUT_SECONDS = 15
_tls_context = lru_cache(maxsize=1)(tls_context)


class MailError(Exception):
    """Users read its text, so it quotes only the server's status code."""

    def __init__(self, message: str, permanent: bool = False) -> None:
        super().__init__(message)
        self.message, self.permanent = message, permanent


@contextmanager
def session(server: SmtpServer, ca_bundle: str) -> Iterator[smtplib.SMTP]:
    """Connect and sign in. Every failure, in the block too, raises `MailError`."""
    release()
    try:
        with closing(_connect(server, ca_bundle)) as client:
            client.ehlo_or_helo_if_needed()
            if server.scheme == STARTTLS:
                if not client.has_extn("starttls"):
                    raise MailError("The mail server does not offer STARTTLS.")
                client.starttls(context=_tls_context(ca_bundle))
            if server.user:
                client.login(server.user, server.password)
            yield client
            # The message is accepted by now, and must not be sent again.
            with suppress(OSError):
                client.quit()
    except OSError as error:  # the exceptions of `smtplib` and `ssl` are OSErrors
        raise _explain(error) from None


def _connect(server: SmtpServer, ca_bundle: str) -> smtplib.SMTP:
    if server.scheme == TLS:
        context = _tls_context(ca_bundle)
        return smtplib.SMTP_SSL(server.host, server.port, timeout=TIMEOUT_SECONDS, context=context)
    return smtplib.SMTP(server.host, server.port, timeout=TIMEOUT_SECONDS)


def send(server: SmtpServer, ca_bundle: str, email: EmailMessage, recipient: str) -> None:
    with session(server, ca_bundle) as client:
        try:
            client.send_message(email, to_addrs=[recipient])
        except smtplib.SMTPNotSupportedError:
            message = "The mail server takes no addresses that are not ASCII."
            raise MailError(message, permanent=True) from None


def _explain(error: OSError) -> MailError:
    match error:
        case smtplib.SMTPRecipientsRefused():
            ((code, _),) = error.recipients.values()
            return MailError(f"The mail server refused the address (SMTP {code}).", code >= 500)
        case smtplib.SMTPAuthenticationError():
            return MailError("The mail server refused the portal's user name or password.")
        case smtplib.SMTPResponseException():
            return MailError(f"The mail server answered SMTP {error.smtp_code}.")
        case smtplib.SMTPNotSupportedError():
            return MailError("The mail server takes no password on this kind of connection.")
        case ssl.SSLCertVerificationError():
            return MailError(
                "The mail server's certificate is not trusted, or is for another name."
            )
        case ssl.SSLError():
            return MailError("TLS with the mail server failed. Check the scheme and the port.")
    return MailError("The mail server cannot be reached, or stopped answering.")
