import json
import shlex
import signal
import socket
import sys

import pytest
from harness import PATIENCE_SECONDS, SHADOW_SERVE, eventually, is_listening

IN_A_THREAD = "import shadow_adapter; shadow_adapter.start_server_in_thread(); input()"


@pytest.fixture
def recorded(machine):
    """Puts a program in the binary's place, and returns its calls. Its `import` exits with IMPORT_EXIT."""
    program, calls = machine.folder / "recorder", machine.folder / "calls"
    program.write_text(f"""#!{sys.executable}
import json, os, sys
with open({str(calls)!r}, "a") as calls:
    print(json.dumps([sys.argv[1:], dict(os.environ)]), file=calls)
sys.exit(int(os.environ.get("IMPORT_EXIT", 0)) if sys.argv[1] == "import" else 0)
""")
    program.chmod(0o755)
    machine.environment["ENGINE_BIN"] = str(program)
    return lambda: [json.loads(line) for line in calls.read_text().splitlines()]


def shadow_serve(machine, *flags, **options):
    return machine.python(SHADOW_SERVE, *flags, **options).wait(PATIENCE_SECONDS)


def commands(recorded):
    return [arguments[0] for arguments, _ in recorded()]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("code", [SHADOW_SERVE, IN_A_THREAD], ids=["command", "thread"])
def test_the_server_is_on_loopback_and_ends_with_its_owner(machine, code, stop):
    owner = machine.python(
        code, env={"ENGINE_LOG": "info"}, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    eventually(lambda: f'"url":"http://127.0.0.1:{machine.port}"' in machine.stderr())
    owner.send_signal(stop)
    eventually(lambda: '"stopped"' in machine.stderr())
    assert not is_listening(machine.port)


def test_a_fork_of_the_owner_keeps_no_server_alive(machine):
    code = (
        "import os, shadow_adapter; shadow_adapter.start_server_in_thread(); os.fork() and print(flush=True); input()"
    )
    owner = machine.python(code, env={"ENGINE_LOG": "info"})
    owner.stdout.readline()
    owner.kill()
    eventually(lambda: '"stopped"' in machine.stderr())
    assert not is_listening(machine.port)


def test_the_adapter_finds_the_server_of_its_own_process_in_the_default_home(machine):
    code = """
import asyncio, shadow_adapter
from opc.core.models import Task
from shadow_adapter.config import ShadowConfig
thread = shadow_adapter.start_server_in_thread(0, "127.0.0.1", ShadowConfig(jwt_secret="CHANGE-ME"))
print(thread.is_alive(), asyncio.run(shadow_adapter.ShadowModeAdapter().execute(Task("t"), ".")).status.value)
"""
    del machine.environment["ENGINE_HOME"]
    assert machine.python(code).stdout.read() == "True awaiting_human\n"
    assert [account["username"] for account in machine.engine("user", "list")] == ["openopc"]
    assert "SHADOW_JWT_SECRET is the public placeholder" in machine.stderr()


def test_a_server_that_cannot_start_is_an_error(machine):
    with socket.create_server(("127.0.0.1", machine.port)):
        assert shadow_serve(machine) == 1
    assert shadow_serve(machine, env={"ENGINE_BIN": "absent"}) == 1
    assert machine.python(IN_A_THREAD, env={"SHADOW_JWT_ALGORITHM": "none"}).wait(PATIENCE_SECONDS) == 1
    for reason in ["already in use", "cannot find the program `absent`", "`engine serve` exited with code"]:
        assert reason in machine.stderr()


def test_flags_and_dotenv_reach_the_server(machine, recorded):
    (machine.folder / ".env").write_text(
        'SHADOW_MAX_FILE_SIZE_MB="3" # small\nSHADOW_JWT_EXPIRE_HOURS=1\nENGINE_SERVER=http://localhost\nMODEL_KEY=k\n'
    )
    flags = ["--host", "127.0.0.2", "--port", str(machine.port), "--reload"]
    assert shadow_serve(machine, *flags, env={"SHADOW_JWT_EXPIRE_HOURS": "2", "SHADOW_API_PORT": ""}) == 0
    [(arguments, environment)] = recorded()
    assert arguments == ["serve", "--listen", f"127.0.0.2:{machine.port}", "--home", str(machine.home)]
    names = ["SHADOW_MAX_FILE_SIZE_MB", "SHADOW_JWT_EXPIRE_HOURS", "ENGINE_SERVER", "MODEL_KEY"]
    assert [environment.get(name) for name in names] == ["3", "2", None, None]


def test_without_a_terminal_the_import_is_only_printed(machine, recorded):
    database = machine.folder / "old tasks.db"
    database.touch()
    (machine.folder / ".env").write_text("SHADOW_DB_PATH=old tasks.db\n")
    assert shadow_serve(machine) == 0
    assert shlex.join(["import", "shadow", str(database), "--home", str(machine.home)]) in machine.stderr()
    assert commands(recorded) == ["serve"]


def test_in_a_terminal_the_import_is_offered_until_it_has_succeeded(machine, recorded, terminal):
    database, uploads = machine.folder / "old.db", machine.folder / "shadow_uploads"
    database.touch()
    uploads.mkdir()
    assert shadow_serve(machine, "--db", "old.db", **terminal("")) == 0
    assert shadow_serve(machine, "--db", "old.db", env={"IMPORT_EXIT": "2"}, **terminal("y")) == 1
    assert shadow_serve(machine, "--db", "old.db", env={"IMPORT_EXIT": "1"}, **terminal("y")) == 0
    assert shadow_serve(machine, "--db", "old.db", **terminal("y")) == 0
    assert shadow_serve(machine, "--db", "old.db", **terminal("y")) == 0
    assert commands(recorded) == ["serve", "import", "import", "serve", "import", "serve", "serve"]
    assert recorded()[2][0] == [
        "import",
        "shadow",
        str(database),
        "--uploads",
        str(uploads),
        "--home",
        str(machine.home),
    ]
