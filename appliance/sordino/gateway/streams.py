"""Bytes for a server that never answers, as a syslog server does not."""

import fcntl
import os
import socket
import ssl
import struct
import termios
import time
from contextlib import suppress

from sordino.errors import SordinoError

from .destination import Destination

SECONDS = 10


def _connect(to: Destination) -> socket.socket:
    for address in to.addresses[:-1]:
        with suppress(OSError):  # The last address's failure is the one reported.
            return socket.create_connection((address, to.dialled[1]), SECONDS)
    return socket.create_connection((to.addresses[-1], to.dialled[1]), SECONDS)


def _await_close(connection: socket.socket) -> None:
    """A server that closes with bytes unread resets the connection, so a clean end shows that it read them all."""
    connection.shutdown(socket.SHUT_WR)
    deadline = time.monotonic() + SECONDS
    # Its close may have crossed our bytes on the way. Then those are never acknowledged, and the reset comes later.
    while connection.recv(4096) or struct.unpack("i", fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)))[0]:
        if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
        time.sleep(0.002)


def send_stream(to: Destination, data: bytes) -> None:
    """On a connection of its own. It returns only once the server has read to the end."""
    host, port = to.dialled
    try:
        with _connect(to) as plain:
            if to.tls:
                with to.tls.wrap_socket(plain.dup(), server_hostname=host) as secure:
                    secure.sendall(data)
                    with suppress(ssl.SSLEOFError):  # Many servers answer TLS's goodbye only by closing.
                        secure.unwrap()
            else:
                plain.sendall(data)
            _await_close(plain)
    except ssl.SSLCertVerificationError as error:
        remedy = "Name the PEM file of the CA that signed it in `ca`."
        raise SordinoError(f"the certificate of {host} is not trusted: {error.verify_message}. {remedy}") from None
    except OSError as error:
        remedy = "Start the server, or mend its settings" + ", or check `client_cert`" * bool(to.tls)
        raise SordinoError(f"cannot send to {host} port {port}: {error.strerror or error}. {remedy}.") from None


def send_datagrams(path: str, messages: list[bytes]) -> None:
    """The kernel drops none on a local socket: it makes the sender wait."""
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as local:
            local.settimeout(SECONDS)
            local.connect(path)
            for message in messages:
                local.send(message)
    except OSError as error:
        remedy = "Start the server, or name its datagram socket."
        raise SordinoError(f"cannot send to {path}: {error.strerror or error}. {remedy}") from None
