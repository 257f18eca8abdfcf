"""A throwaway certificate authority, for servers that speak real TLS."""

import ssl

import trustme


class Authority:
    """`bundle` is the file for MCP_PORTAL_CA_BUNDLE; `Remote(tls=authority.server_context())`."""

    def __init__(self, folder):
        self._ca = trustme.CA()
        self.bundle = folder / "authority.pem"
        self._ca.cert_pem.write_to_path(self.bundle)

    def server_context(self, *names, **options):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate = self._ca.issue_cert(*(names or ("127.0.0.1", "localhost")), **options)
        certificate.configure_cert(context)
        return context
