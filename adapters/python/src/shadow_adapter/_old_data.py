"""Offering to import the Shadow Adapter's database."""

import hashlib
import shlex
import subprocess
import sys
from pathlib import Path

from . import _binary, _settings
from ._errors import EngineError
from ._files import write_whole

# One lost file should not keep the server down. The offer stands, since a later import adds what has been found.
_SOME_LEFT_OUT = 1


def offer_import(*, may_ask: bool) -> None:
    database = Path(_settings.get("SHADOW_DB_PATH", "shadow_tasks.db")).absolute()
    receipt = _settings.home() / f"imported-{hashlib.sha256(bytes(database)).hexdigest()[:16]}"
    if not database.is_file() or receipt.exists():
        return
    uploads = _settings.upload_folder()
    command = _binary.command("import", "shadow", str(database), *(["--uploads", str(uploads)] * uploads.is_dir()))
    print(f"{database} is a Shadow Adapter database, which this server does not read.", file=sys.stderr)
    if not (may_ask and _is_agreed("Import its accounts, tasks and files now? [y/N] ")):
        print(f"This command imports it, and adds nothing a second time:\n  {shlex.join(command)}", file=sys.stderr)
        return
    exit_code = subprocess.run(command, env=_binary.environment()).returncode
    if exit_code == 0:
        write_whole(receipt, bytes(database))
    elif exit_code != _SOME_LEFT_OUT:
        raise EngineError("the import failed, so the server was not started")


def _is_agreed(question: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print(question, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
