"""Where a server is, and a client for it that is signed and encrypted unless told otherwise."""

import os
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote, urlsplit

from asyncua import Client, ua
from asyncua.crypto import security_policies, uacrypto
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509 import verification

from faultwise.errors import FaultwiseError, listing
from faultwise.files import PathLike, replacing
from faultwise.live.options import read_address

MODES = {
    "encrypt": ua.MessageSecurityMode.SignAndEncrypt,
    "sign": ua.MessageSecurityMode.Sign,
    "none": ua.MessageSecurityMode.None_,
}
# The strongest first. Basic128Rsa15 and Basic256 rest on SHA-1, and are left out.
_POLICIES = (
    security_policies.SecurityPolicyAes256Sha256RsaPss,
    security_policies.SecurityPolicyAes128Sha256RsaOaep,
    security_policies.SecurityPolicyBasic256Sha256,
    security_policies.SecurityPolicyNone,
)
_PORT = 4840
_PEM = b"-----BEGIN"


@dataclass(frozen=True)
class Server:
    url: str
    """With its port, and without the user."""
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    security: str = "encrypt"
    authority: PathLike | None = None
    """The server's certificate, or its issuer's."""
    certificate: PathLike | None = None
    key: PathLike | None = None

    @classmethod
    def at(
        cls,
        address: str,
        password: str | None = None,
        authority: PathLike | None = None,
        certificate: PathLike | None = None,
        key: PathLike | None = None,
        security: str = "encrypt",
    ) -> "Server":
        """`address` is opc.tcp://[user@]host[:port][/path]."""
        form = "opc.tcp://[USER@]HOST[:PORT][/PATH]"
        scheme, user, host, port, path = read_address(address, "opcua", {"opc.tcp": _PORT}, form)
        if security not in MODES:
            raise FaultwiseError(f"--security must be one of {listing(MODES)}, not {security!r}")
        if security == "none" and (authority or certificate or key):
            raise FaultwiseError("certificates are not used with --security none; drop either")
        if bool(certificate) != bool(key):
            raise FaultwiseError("--key goes with --certificate; name both")
        url = f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}{path}"
        return cls(url, user, password if user else None, security, authority, certificate, key)

    def __str__(self) -> str:
        return urlsplit(self.url).netloc


async def secure(client: Client, server: Server) -> str:
    """Prepare a client to connect, once the server is trusted. Gives a remark, if there is one."""
    endpoints = await client.connect_and_get_server_endpoints()
    offers = {
        (end.SecurityMode, end.SecurityPolicyUri): end
        for end in endpoints
        # A mode that signs means nothing under the policy None.
        if (end.SecurityMode == MODES["none"]) == (end.SecurityPolicyUri == _POLICIES[-1].URI)
    }
    usable = {
        name: [policy for policy in _POLICIES if (mode, policy.URI) in offers]
        for name, mode in MODES.items()
    }
    if not usable[server.security]:
        others = listing((f"--security {name}" for name in MODES if usable[name]), between=" or ")
        raise FaultwiseError(
            f"offers no endpoint with a current policy for --security {server.security}; "
            f"turn one on there{f', or ask for {others}' if others else ''}"
        )
    remark, mode, policy = "", MODES[server.security], usable[server.security][0]
    if server.security != "none":
        shown = uacrypto.x509_from_der(offers[mode, policy.URI].ServerCertificate)
        if shown is None:
            raise FaultwiseError("shows no certificate; give it one")
        remark = _verify(shown, server) if server.authority else _trust_first(shown, server)
        certificate, key = await _identity(client, server)
        der = shown.public_bytes(serialization.Encoding.DER)
        await client.set_security(policy, certificate, key, server_certificate=der, mode=mode)
    if server.user:
        client.set_user(server.user)
        client.set_password(server.password or "")
    return remark


def own_certificate(server: Server) -> Path:
    """The one that the server must trust."""
    return Path(server.certificate or _folder() / "client.der")


def _folder() -> Path:
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    (folder := settings / "faultwise" / "opcua").mkdir(0o700, parents=True, exist_ok=True)
    return folder


async def _identity(client: Client, server: Server) -> tuple[bytes, uacrypto.CertProperties]:
    """The user's certificate and key, or else a pair that is made once and kept."""
    path, key_path = own_certificate(server), Path(server.key or _folder() / "client.pem")
    if not server.certificate:
        client.application_uri = "urn:faultwise:watch"
        await client.setup_self_signed_certificate(key_path, path)
        key_path.chmod(0o600)
    certificate, key = _read_certificates(path)[0], _read(key_path)
    extension = "pem" if _PEM in key else "der"
    try:
        await uacrypto.load_private_key(key, extension=extension)
    except (ValueError, TypeError):
        raise FaultwiseError(f"{key_path}: is no private key, or has a passphrase") from None
    try:
        # A server refuses a client whose URI is not the one in its certificate.
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        client.application_uri = names.get_values_for_type(x509.UniformResourceIdentifier)[0]
    except (x509.ExtensionNotFound, IndexError):
        raise FaultwiseError(f"{path}: has no application URI among its subject's names") from None
    der = certificate.public_bytes(serialization.Encoding.DER)
    return der, uacrypto.CertProperties(key, extension)


def _read(path: PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise FaultwiseError(f"{path}: cannot be used: {error.strerror}") from None


def _read_certificates(path: PathLike) -> list[x509.Certificate]:
    content = _read(path)
    try:
        if _PEM in content:
            return x509.load_pem_x509_certificates(content)
        return [x509.load_der_x509_certificate(content)]
    except ValueError:
        raise FaultwiseError(f"{path}: is no certificate; name a PEM or DER file") from None


def _verify(shown: x509.Certificate, server: Server) -> str:
    """It must be a named certificate, or be issued to this host by one."""
    trusted, host = _read_certificates(server.authority or ""), urlsplit(server.url).hostname or ""
    if shown in trusted:
        return ""
    try:
        subject: x509.IPAddress | x509.DNSName = x509.IPAddress(ip_address(host))
    except ValueError:
        subject = x509.DNSName(host.encode("idna").decode())
    # The web's rules on extensions would refuse most plants' certificates.
    lenient, either = verification.ExtensionPolicy.permit_all(), verification.Criticality.AGNOSTIC
    policy = verification.PolicyBuilder().extension_policies(
        ca_policy=lenient.require_present(x509.BasicConstraints, either, None),
        ee_policy=lenient.require_present(x509.SubjectAlternativeName, either, None),
    )
    try:
        policy.store(verification.Store(trusted)).build_server_verifier(subject).verify(shown, [])
    except verification.VerificationError:
        raise FaultwiseError(
            f"{_described(shown)} is not trusted: it is not in {server.authority}, nor a valid "
            f"one that this issued to {host}"
        ) from None
    return ""


def _trust_first(shown: x509.Certificate, server: Server) -> str:
    """Trust the first certificate that an address shows, but not with a password."""
    kept = _folder() / f"server-{quote(str(server), safe='')}.der"
    if is_new := not kept.exists():
        with replacing(kept) as draft:
            draft.write_bytes(shown.public_bytes(serialization.Encoding.DER))
    elif shown not in _read_certificates(kept):
        raise FaultwiseError(
            f"{_described(shown)} is not the one that it had; if it was renewed, delete '{kept}'"
        )
    if server.password:
        raise FaultwiseError(
            f"no password is sent until the server is verified; if {_described(shown)} is "
            f"the right one, add --ca '{kept}'"
        )
    return f"{_described(shown)} is new, and the only one trusted from now on" if is_new else ""


def _described(certificate: x509.Certificate) -> str:
    return f"its certificate (SHA-256 {certificate.fingerprint(hashes.SHA256()).hex()})"
