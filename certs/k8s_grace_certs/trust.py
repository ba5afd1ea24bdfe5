"""Whether the API server would accept a certificate, found by shaking hands with it in memory."""

import ssl
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from cryptography import x509

from .issuing import to_pem


class ClientConfig(NamedTuple):
    """What the webhook configuration tells the API server."""

    host: str
    authorities: Sequence[x509.Certificate]

    def objection_to(self, server: ssl.SSLContext) -> str:
        """Empty if it has none."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=to_pem(self.authorities).decode())
        # As in Go: any certificate in the bundle is a root, and a common name is no host name.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.hostname_checks_common_name = False
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        client = context.wrap_bio(down, up, server_hostname=self.host)
        try:
            for side in client, server.wrap_bio(up, down, server_side=True), client:
                with suppress(ssl.SSLWantReadError):
                    side.do_handshake()
        except ssl.SSLCertVerificationError as error:
            return error.verify_message
        return ""
