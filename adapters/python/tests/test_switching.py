"""From a database that the Shadow Adapter wrote, through the real import, into the host."""

import os
import shutil
from pathlib import Path

import pytest
from harness import ENGINE, SHADOW_SERVE, Host, eventually, is_listening

SHARED = Path(os.environ.get("SHARED_DIR") or Path(__file__).parents[4] / "shared")


def test_work_that_the_shadow_adapter_never_delivered_reaches_the_host(machine, terminal):
    if "--uploads" not in machine.start(ENGINE, "import", "shadow", "--help").stdout.read():
        pytest.skip("this build of `engine` has no import")
    shutil.copytree(SHARED / "shadow/sample", machine.folder, dirs_exist_ok=True)
    machine.python(SHADOW_SERVE, env={"ENGINE_LOG": "error"}, **terminal("y"))
    eventually(lambda: is_listening(machine.port))

    host = Host(machine, project="demo")
    stranded = {"task-5": "The totals match.", "task-6": "The blue one."}
    for name in stranded:
        host.add(name)
        host.move(name, "awaiting_human")
    host.start(SHADOW_UPLOAD_DIR="delivered")
    for name, text in stranded.items():
        assert eventually(lambda name=name: host.endings(name)) == [("approved", text)]
        [path] = host.task(name).result["artifacts"]["deliverable_files"]
        delivered, original = (machine.folder / folder / path for folder in ("delivered", "shadow_uploads"))
        assert delivered.read_bytes() == original.read_bytes()
