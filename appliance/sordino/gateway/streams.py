"""Sends bytes to a server that never replies, such as a syslog server."""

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

TIMEOUT_SECONDS = 10


def _connect(destination: Destination) -> socket.socket:
    for address in destination.addresses[:-1]:
        with suppress(OSError):  # The last address's failure is the one reported.
            return socket.create_connection((address, destination.host_and_port[1]), TIMEOUT_SECONDS)
    return socket.create_connection((destination.addresses[-1], destination.host_and_port[1]), TIMEOUT_SECONDS)


def _unacknowledged_bytes(connection: socket.socket) -> int:
    return int(struct.unpack("i", fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)))[0])


def _await_close(connection: socket.socket) -> None:
    """Wait for the server to close cleanly, which shows that it read everything.

    A server that closes with unread bytes resets the connection instead.
    """
    connection.shutdown(socket.SHUT_WR)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    # The server may close while our bytes are in transit. They are then never acknowledged, and the reset comes later.
    while connection.recv(4096) or _unacknowledged_bytes(connection):
        if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
        time.sleep(0.002)


def send_stream(destination: Destination, data: bytes) -> None:
    """Send `data` on a new connection. Returns only after the server has read all of it."""
    host, port = destination.host_and_port
    try:
        with _connect(destination) as plain:
            if destination.tls:
                with destination.tls.wrap_socket(plain.dup(), server_hostname=host) as secure:
                    secure.sendall(data)
                    with suppress(ssl.SSLEOFError):  # Many servers answer TLS's close_notify only by closing.
                        secure.unwrap()
            else:
                plain.sendall(data)
            _await_close(plain)
    except ssl.SSLCertVerificationError as error:
        remedy = "Name the PEM file of the CA that signed it in `ca`."
        raise SordinoError(f"the certificate of {host} is not trusted: {error.verify_message}. {remedy}") from None
    except OSError as error:
        remedy = "Start the server, or fix its settings"
        if destination.tls:
            remedy += ", or check `client_cert`"
        raise SordinoError(f"cannot send to {host} port {port}: {error.strerror or error}. {remedy}.") from None


def send_datagrams(path: str, messages: list[bytes]) -> None:
    """Send messages to a Unix datagram socket. The kernel drops none: it makes the sender wait."""
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as local:
            local.settimeout(TIMEOUT_SECONDS)
            local.connect(path)
            for message in messages:
                local.send(message)
    except OSError as error:
        remedy = "Start the server, or name its datagram socket."
        raise SordinoError(f"cannot send to {path}: {error.strerror or error}. {remedy}") from None
