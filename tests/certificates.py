"""A throwaway certificate authority for 127.0.0.1."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Authority:
    def __init__(self, folder, name):
        self._folder, self._name = folder, x509.Name.from_rfc4514_string(f"CN={name}")
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.file, _ = self.issue(name, self._key)

    def issue(self, name, key=None):
        """The paths of a certificate and its key."""
        is_ca, key = key is not None, key or ec.generate_private_key(ec.SECP256R1())
        now, day = datetime.now(UTC), timedelta(days=1)
        subject = x509.Name.from_rfc4514_string(f"CN={name}")
        builder = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        for extension, critical in [
            (x509.BasicConstraints(is_ca, None), True),
            (x509.KeyUsage(True, False, False, False, False, is_ca, is_ca, False, False), True),
            (x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False),
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False),
        ]:
            builder = builder.add_extension(extension, critical)
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        paths = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        paths[0].write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(pem))
        paths[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
        return paths
