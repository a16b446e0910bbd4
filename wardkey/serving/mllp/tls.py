"""TLS with a client certificate, which tells that a connection is this feed's sender and no other system."""

import socket
import ssl

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from django.conf import settings

from ehr.importers.hl7v2.senders import Settings

HANDSHAKE_SECONDS = 10


class NotTrusted(OSError):
    """The connection is refused. The message says why, and is safe to show."""


def certificates_in(pem: bytes) -> str:
    """The certificates alone, without any key that the file holds too. Raises `ValueError` if there is none."""
    return "".join(one.public_bytes(Encoding.PEM).decode() for one in x509.load_pem_x509_certificates(pem))


def context_for(sender: Settings) -> ssl.SSLContext:
    """It reads Wardkey's own certificate each time, so a renewed one needs no restart."""
    if not settings.WARDKEY_MLLP_CERTIFICATE:
        raise NotTrusted("the feed needs TLS, and WARDKEY_MLLP_CERTIFICATE is not set")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version, context.verify_mode = ssl.TLSVersion.TLSv1_2, ssl.CERT_REQUIRED
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the sender's own certificate is trusted without its issuer
    context.load_verify_locations(cadata=sender.certificates)
    try:
        context.load_cert_chain(settings.WARDKEY_MLLP_CERTIFICATE, settings.WARDKEY_MLLP_KEY or None, password="")
    except OSError:
        wanted = "a PEM certificate and its key, with no password"
        raise NotTrusted(f"WARDKEY_MLLP_CERTIFICATE and WARDKEY_MLLP_KEY must name files with {wanted}") from None
    return context


def wrapped(peer: socket.socket, sender: Settings) -> ssl.SSLSocket:
    """Raises `NotTrusted`, or another `OSError` if the peer only connected and left, as a port check does."""
    peer.settimeout(HANDSHAKE_SECONDS)
    try:
        secured = context_for(sender).wrap_socket(peer, server_side=True)
    except ssl.SSLCertVerificationError as error:
        raise NotTrusted(f"a connection's client certificate was refused: {error.verify_message}") from None
    except ssl.SSLEOFError:
        raise
    except ssl.SSLError as error:
        cause = (error.reason or "failed").lower().replace("_", " ")
        raise NotTrusted(f"a connection's TLS handshake failed: {cause}") from None
    if not _is_sender(x509.load_der_x509_certificate(secured.getpeercert(binary_form=True) or b""), sender):
        secured.close()
        raise NotTrusted("a connection had a valid client certificate that is not this feed's")
    return secured


def _is_sender(certificate: x509.Certificate, sender: Settings) -> bool:
    """A hospital's authority certifies many systems, so being issued by it is not enough."""
    if not sender.certified_name:
        return certificate.public_bytes(Encoding.PEM).decode() in sender.certificates
    alternatives = (one.value for one in certificate.extensions if isinstance(one.value, x509.SubjectAlternativeName))
    names = [name for some in alternatives for name in some.get_values_for_type(x509.DNSName)]
    names = names or [str(one.value) for one in certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)]
    return sender.certified_name.lower() in map(str.lower, names)
