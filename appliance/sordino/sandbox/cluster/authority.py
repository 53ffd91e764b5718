"""The cluster's own certificate authority. Its key stays with the coordinator."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from sordino.home import make_folder, write_file

from .identity import COORDINATOR, WORKER, cluster_keys_folder, worker_certificate_path

_PEM = serialization.Encoding.PEM
_AUTHORITY = "Sordino cluster"
_AUTHORITY_DAYS = 3650


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _certify(common_name: str, days: int, signer: ec.EllipticCurvePrivateKey | None) -> tuple[bytes, bytes]:
    """Return a new private key and its certificate, as PEM. With no signer, it is the self-signed authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    now = datetime.now(UTC)
    is_authority = signer is None
    signer = signer or key
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=is_authority,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    builder = (
        x509.CertificateBuilder(_name(_AUTHORITY), _name(common_name), key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))  # Clocks in a closed network may differ.
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    if not is_authority:
        purposes = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
        builder = builder.add_extension(purposes, critical=False)
    private = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private, builder.sign(signer, hashes.SHA256()).public_bytes(_PEM)


class Authority:
    def __init__(self, home: Path, days: int, anew: bool) -> None:
        """Load or create the authority, and issue a fresh certificate to the coordinator."""
        self._home = home
        self._days = days
        path = cluster_keys_folder(home) / "authority.pem"
        make_folder(worker_certificate_path(home, "").parent)
        if anew or not path.exists():
            for stale in worker_certificate_path(home, "").parent.iterdir():
                stale.unlink()
            write_file(path, b"".join(_certify(_AUTHORITY, _AUTHORITY_DAYS, None)))
        key = serialization.load_pem_private_key(path.read_bytes(), None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self._key = key
        self._certificate = x509.load_pem_x509_certificate(path.read_bytes()).public_bytes(_PEM)
        self.issue(COORDINATOR, cluster_keys_folder(home) / f"{COORDINATOR}.pem")

    def issue(self, role: str, path: Path) -> None:
        """Write an identity file for this role. A worker's certificate is also registered as the accepted one."""
        key, certificate = _certify(role, self._days, self._key)
        write_file(path, key + certificate + self._certificate)
        if role.startswith(WORKER):
            write_file(worker_certificate_path(self._home, role.removeprefix(WORKER)), certificate)
