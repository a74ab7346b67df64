"""Which server the adapter talks to, and with which token."""

from dataclasses import dataclass

from . import _account, _server, _settings
from ._client import Client, is_loopback
from ._errors import EngineError


@dataclass(frozen=True)
class Connection:
    url: str
    is_local: bool

    @classmethod
    def from_settings(cls) -> "Connection":
        started = _server.started_url()
        url = _settings.get("ENGINE_SERVER") or started or f"http://127.0.0.1:{_settings.port()}"
        if not url.startswith(("http://", "https://")):
            raise EngineError(f"ENGINE_SERVER cannot be `{url}`; it starts with http:// or https://")
        return cls(url, is_local=url == started or is_loopback(url))

    @property
    def uses_own_account(self) -> bool:
        return self.is_local and not _settings.get("ENGINE_TOKEN")

    def client(self) -> Client | None:
        """None until the adapter's own account exists."""
        token = _account.token() if self.uses_own_account else _settings.get("ENGINE_TOKEN")
        if not token and not self.is_local:
            raise EngineError(f"set ENGINE_TOKEN to a token for {self.url}; `engine token create` makes one")
        return Client(self.url, token, is_local=self.is_local) if token else None

    def client_with_account(self) -> Client:
        if client := self.client():
            return client
        _account.create(Client(self.url, is_local=True))
        return Client(self.url, _account.token(), is_local=True)
