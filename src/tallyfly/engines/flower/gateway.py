"""The only door to the network: TLS in front of the Fleet API alone.

A SuperLink serves its Control API on the same port, with no authentication, and whoever reaches that can run code on
every node. So the SuperLink stays on loopback.
"""

import datetime
import ipaddress
import re
import socket
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import httpx
import uvicorn
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from tallyfly.engines import EngineError
from tallyfly.engines.flower.processes import LOOPBACK
from tallyfly.engines.flower.run_config import Listener
from tallyfly.engines.flower.settings import host_and_port

_MOST_BODY_BYTES = 2**24  # Flower sends chunks of 5 MB
_OWN_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "content-encoding", "date", "server"}


def loopback_certificate(folder: Path) -> tuple[Path, Path]:
    """A certificate and key for the SuperLink itself, since Flower authenticates nodes only over TLS."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=tallyfly")
    now = datetime.datetime.now(datetime.UTC)
    certificate = (
        x509.CertificateBuilder()
        .issuer_name(name)
        .subject_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(LOOPBACK))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    certificate_path = folder / "loopback.crt"
    certificate_path.write_bytes(certificate.public_bytes(pem))
    key_path = folder / "loopback.key"
    key_path.touch(mode=0o600)
    key_path.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return certificate_path, key_path


def _passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in _OWN_HEADERS}


def _fleet_only(superlink: httpx.AsyncClient) -> Starlette:
    async def forward(request: Request) -> Response:
        call = request.path_params["call"]
        if not re.fullmatch("[a-z-]+", call):
            return Response(status_code=404)
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > _MOST_BODY_BYTES:
                    return Response(status_code=413)
            reply = await superlink.post(f"/v1/fleet/{call}", content=bytes(body), headers=_passed_on(request.headers))
        except (httpx.HTTPError, ClientDisconnect):
            return Response(status_code=503)
        return Response(reply.content, reply.status_code, _passed_on(reply.headers))

    return Starlette(routes=[Route("/v1/fleet/{call}", forward, methods=["POST"])])


@contextmanager
def gateway(listener: Listener, superlink: str, its_certificate: Path) -> Iterator[None]:
    trust = ssl.create_default_context(cafile=its_certificate)
    app = _fleet_only(httpx.AsyncClient(base_url=f"https://{superlink}", verify=trust, trust_env=False, timeout=120))
    config = uvicorn.Config(
        app, ssl_certfile=listener.certificate, ssl_keyfile=listener.key, log_level="critical", ws="none"
    )
    try:
        config.load()
    except OSError as error:
        raise EngineError(f"cannot use the certificate {listener.certificate} with {listener.key}: {error}") from None
    host, port = host_and_port(listener.listen)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        door = socket.create_server((host, port), family=family)
    except OSError as error:
        raise EngineError(f"cannot listen on {listener.listen}: {error.strerror or error}") from None
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([door],), daemon=True)
    with door:
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            server.force_exit = True
            thread.join(5)
