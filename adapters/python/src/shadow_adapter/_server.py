"""`engine serve` as a child that ends with this process."""

import atexit
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

from . import _binary, _old_data, _settings
from ._client import Client
from ._errors import EngineError
from .config import ShadowConfig

_started_url = ""


def start_server_in_thread(
    port: int | None = None, host: str | None = None, config: ShadowConfig | None = None
) -> threading.Thread:
    """Starts the server, by default on 127.0.0.1:8800, and returns once it answers.

    The thread lives as long as the server does. Raises `OSError` if the address is taken, and `RuntimeError` if the
    server cannot start.
    """
    global _started_url
    if config is not None:
        _settings.apply(config)
    _old_data.offer_import(may_ask=False)
    server = Server(host, port)
    atexit.register(server.close)
    thread = threading.Thread(target=server.wait, name="engine serve", daemon=True)
    thread.start()
    client = Client(server.url, is_local=True)
    while not client.is_up():
        thread.join(0.02)
        if not thread.is_alive():
            raise EngineError(f"`engine serve` exited with code {server.wait()}; its reason is on stderr")
    _started_url = server.url
    return thread


def started_url() -> str:
    """Of the server that this process has started, if any."""
    return _started_url


class Server:
    def __init__(self, host: str | None, port: int | None) -> None:
        host = (host or _settings.get("SHADOW_API_HOST", "127.0.0.1")).strip("[]")
        port = _free_port(host, _settings.port() if port is None else port)
        self.url = f"http://{_address({'0.0.0.0': '127.0.0.1', '::': '::1'}.get(host, host), port)}"
        keeper = [sys.executable, "-I", str(Path(__file__).with_name("_keeper.py"))]
        self._keeper = subprocess.Popen(
            keeper + _binary.command("serve", "--listen", _address(host, port)),
            env=_binary.environment(),
            stdin=subprocess.PIPE,
            bufsize=0,
            # Otherwise Ctrl-C would reach the server twice, and the second time cuts its drain short.
            start_new_session=True,
        )
        assert self._keeper.stdin is not None
        self._lifeline = self._keeper.stdin
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._lifeline.close)

    def stop(self) -> None:
        """The first call drains the server, and a second cuts that short."""
        if self._lifeline.closed:
            self._keeper.terminate()
        else:
            self._lifeline.close()

    def wait(self) -> int:
        return self._keeper.wait()

    def close(self) -> None:
        # A fork's copy is closed already, and the server is not the fork's to wait for.
        if not self._lifeline.closed:
            self.stop()
            self.wait()


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _free_port(host: str, port: int) -> int:
    """Fails if the port is taken, or its owner's answer would pass for our server's. 0 picks one."""
    with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        return int(probe.getsockname()[1])
