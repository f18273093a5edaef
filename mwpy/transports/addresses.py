"""Where the master listens, and what it tells workers to dial."""

import socket

import psutil

from mwpy.errors import UsageError

LOOPBACK = "127.0.0.1"
EVERYWHERE = "0.0.0.0"


def split_address(address: str) -> tuple[str, int]:
    """Host and port of HOST:PORT. No host, or *, is every interface; no port, or 0, is any."""
    host, colon, port = address.strip().rpartition(":")
    if not colon or port.endswith("]"):
        host, port = address.strip(), "0"
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 2**16):
        raise UsageError(f"{address!r} is not HOST:PORT, with a port from 0 to 65535")
    if ":" in host and not (host.startswith("[") and host.endswith("]")):
        raise UsageError(f"{address!r} is not HOST:PORT; an IPv6 host goes in brackets")
    return EVERYWHERE if host in ("", "*") else host.strip("[]"), int(port)


def join_address(host: str, port: int) -> str:
    return f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"


def resolve(host: str) -> str:
    try:
        return host if ":" in host else socket.gethostbyname(host)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot listen on {host}: {error}") from None


def advertised_hosts(host: str) -> list[str]:
    if host not in (EVERYWHERE, "::"):
        return [host]
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    families = (socket.AF_INET, socket.AF_INET6) if host == "::" else (socket.AF_INET,)
    found = [
        entry.address
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        # A link-local address, marked by %, means nothing on another machine.
        if name in up and entry.family in families and "%" not in entry.address
    ]
    return list(dict.fromkeys([*found, LOOPBACK]))
