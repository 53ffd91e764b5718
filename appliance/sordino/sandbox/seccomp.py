"""A system-call filter that closes the escape routes which namespaces leave open.

* Socket families other than Unix, IP and netlink: vsock reaches a virtual machine's host from any
  network namespace.
* io_uring, which can open such a socket without the `socket` call.
* The kernel's key rings, which a child inherits, and where Kerberos keeps tickets.
"""

import errno
import platform
import struct

from sordino.errors import SordinoError

# For each machine: its audit number, then socket, and add_key, request_key and keyctl.
_CALLS = {"x86_64": (0xC000003E, 41, (248, 249, 250)), "aarch64": (0xC00000B7, 198, (217, 218, 219))}
_IO_URING_SETUP = 425
_FAMILIES = (1, 2, 10, 16)  # AF_UNIX, AF_INET, AF_INET6 and AF_NETLINK.
_X32_BIT = 0x40000000
_LOAD = 0x20
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_RETURN = 0x06
# Offsets in the kernel's struct seccomp_data.
_NUMBER = 0
_ARCHITECTURE = 4
_FIRST_ARGUMENT = 16
_ALLOW = 0x7FFF0000
_ERRNO = 0x00050000


def program() -> bytes:
    """Return the filter as classic BPF. Each instruction is (operation, skip if true, skip if false, value)."""
    if platform.machine() not in _CALLS:
        raise SordinoError(f"the sandbox supports x86_64 and aarch64, and this machine is {platform.machine()}.")
    architecture, socket, keyring = _CALLS[platform.machine()]
    deny = (_RETURN, 0, 0, _ERRNO | errno.ENOSYS)
    allow = (_RETURN, 0, 0, _ALLOW)
    # Another calling convention numbers its calls differently, so it gets none of them.
    code = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), deny]
    code += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _X32_BIT), deny]
    for number in (*keyring, _IO_URING_SETUP):
        code += [(_IF_EQUAL, 0, 1, number), deny]
    code += [(_IF_EQUAL, 1, 0, socket), allow, (_LOAD, 0, 0, _FIRST_ARGUMENT)]
    for family in _FAMILIES:
        code += [(_IF_EQUAL, 0, 1, family), allow]
    code.append((_RETURN, 0, 0, _ERRNO | errno.EAFNOSUPPORT))
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in code)
