"""`shadow-serve`."""

import argparse
import signal
import sys

from . import _old_data, _settings
from ._errors import EngineError
from ._server import Server
from .config import ShadowConfig


def main() -> int:
    parser = argparse.ArgumentParser(prog="shadow-serve", description="Run `engine serve` with the settings in .env.")
    parser.add_argument("--host", help="where to listen (default: SHADOW_API_HOST, or 127.0.0.1)")
    parser.add_argument("--port", type=int, help="default: SHADOW_API_PORT, or 8800")
    parser.add_argument("--db", help="the database to offer to import (default: SHADOW_DB_PATH, or shadow_tasks.db)")
    parser.add_argument("--reload", action="store_true", help="no effect, as the server has no Python code to reload")
    arguments = parser.parse_args()
    _settings.apply(ShadowConfig(db_path=arguments.db))
    try:
        _old_data.offer_import(may_ask=True)
        server = Server(arguments.host, arguments.port)
    except (EngineError, OSError, OverflowError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    for request in (signal.SIGINT, signal.SIGTERM):
        signal.signal(request, lambda *_: server.stop())
    return server.wait()
