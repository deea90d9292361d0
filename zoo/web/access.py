"""Keeps other web sites from using the server through a visitor's browser."""

import dataclasses
import fnmatch
import ipaddress
import socket
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import urlsplit

from zoo.web.errors import RefusedError

# Public DNS has none of these, and no name without a dot, so no web site can have one.
_PRIVATE_NAMES = "*.localhost", "*.local", "*.internal", "*.home.arpa"


@dataclasses.dataclass(frozen=True)
class AccessPolicy:
    """Checks the `Host` header against DNS rebinding, and `Origin` against cross-site requests.

    Attributes:
        host: The address or name that the server listens on, in lower case.
        allowed_hosts: Its other public names in lower case, in which `*` matches any text.
        is_loopback: Whether only this machine can reach the server. If others can, a script may
            call it by any name.
    """

    host: str = "127.0.0.1"
    allowed_hosts: Sequence[str] = ()
    is_loopback: bool = True

    def check(self, headers: Mapping[str, str]) -> None:
        """Refuses a request that a page of another site may have sent."""
        host, origin = headers.get("host", "localhost").lower(), headers.get("origin")
        name = _hostname(f"//{host}")
        # A browser sends its page's origin with every POST.
        if (self.is_loopback or origin is not None) and not self._is_own(name):
            raise RefusedError(403, f"This server does not answer to {host}. {_remedy(name)}")
        if origin is None or origin.lower().partition("://")[2] == host:
            return
        # A proxy may have replaced Host. No page can set this header.
        if headers.get("sec-fetch-site") == "same-origin":
            return
        if not _matches(page := _hostname(origin), self.allowed_hosts):
            raise RefusedError(403, f"A page at {origin} may not use this server. {_remedy(page)}")

    def _is_own(self, name: str) -> bool:
        if _is_address(name) or (name and "." not in name):
            return True
        own = self.host, socket.gethostname().lower(), *self.allowed_hosts
        return _matches(name, [*_PRIVATE_NAMES, *own])


def _hostname(url: str) -> str:
    """Returns the host without its port, or "" if `url` has none."""
    try:
        return (urlsplit(url).hostname or "").removesuffix(".")
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _remedy(name: str) -> str:
    if not name:
        return "Use the address that zoo serve printed."
    return f"If that name is yours, start zoo serve with --allowed_hosts={name}"
