"""What a server is told, apart from its controller."""

import ipaddress
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from foresightil.errors import SettingsError

PAUSE_MARGIN = 2.0
"""Seconds that a client may stay silent, by default, after its actions have run out."""


@dataclass(frozen=True)
class ServerOptions:
    host: str = "127.0.0.1"
    port: int = 8000
    api_key: str | None = field(default=None, repr=False)
    steps: int | None = None
    """Actions that every client executes for each request. By default, what its layout's stock client does."""
    pause: float | None = None
    """Seconds of silence that end an episode."""
    cameras: Mapping[str, str] = field(default_factory=dict)
    """The bundle's camera for a client's, by their names."""
    max_request_bytes: int = 32 << 20
    max_connections: int = 16

    def __post_init__(self) -> None:
        if not 0 <= self.port < 1 << 16:
            raise SettingsError(f"--port is {self.port}. Give 1 to 65535, or 0 for any free port.")
        if self.pause is not None and not self.pause > 0:
            raise SettingsError(f"--pause is {self.pause}. Give seconds above 0, or inf for no limit.")
        if self.api_key and not all("!" <= each <= "~" for each in self.api_key):
            raise SettingsError("The API key travels in an HTTP header. Use only ASCII letters, digits and signs.")
        if not (self.address.is_loopback or self.api_key):
            raise SettingsError(
                f"Other machines can reach {self.host}, so it needs an API key. "
                "Set FORESIGHTIL_API_KEY or --api-key, and give the client the same key."
            )

    @cached_property
    def address(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
        """Looked up once, so that the address that was checked is the one that is bound. IPv4 comes first."""
        try:
            found = socket.getaddrinfo(self.host, None, type=socket.SOCK_STREAM)
        except OSError, UnicodeError:
            raise SettingsError(f"--host {self.host!r} is not an address. Give one of this machine's.") from None
        return ipaddress.ip_address(min(found, key=lambda each: each[0] != socket.AF_INET)[4][0])

    def url(self, port: int) -> str:
        return f"ws://{self.address if self.address.version == 4 else f'[{self.address}]'}:{port}"

    def pause_after(self, steps: int, fps: float) -> float:
        return self.pause or steps / fps + PAUSE_MARGIN
