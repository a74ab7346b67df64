"""The real server and the stand-in host, each as a process that a test can kill."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from opc.core.models import DelegationWorkItem, Phase, Task
from opc.database.store import OPCStore
from opc.layer2_organization.phase import task_status_for_phase

ENGINE = shutil.which(os.environ.get("ENGINE_BIN") or "engine")
SOURCE = Path(__file__).parents[1] / "src"
STAND_IN = Path(__file__).parent / "stand_in"
PATIENCE_SECONDS = 30
SHADOW_SERVE = "import sys; from shadow_adapter._command import main; sys.exit(main())"


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


class Machine:
    """A working folder, an environment of its own, and the processes started there."""

    def __init__(self, folder):
        assert ENGINE, "put `engine` on PATH, or name it in ENGINE_BIN"
        self.folder, self.home, self.port, self.processes = folder, folder / "home", free_port(), []
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "PYTHONPATH": os.pathsep.join([str(SOURCE), str(STAND_IN)]),
            "ENGINE_BIN": os.path.abspath(ENGINE),
            "ENGINE_HOME": str(self.home),
            "SHADOW_API_PORT": str(self.port),
            "ENGINE_LOG": "warn",
            "SHADOW_POLL_SECONDS": "0.02",
        }

    def start(self, *command, env=None, **options):
        with open(self.folder / "stderr", "a") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            process = subprocess.Popen(
                command, cwd=self.folder, env=self.environment | (env or {}), text=True, **pipes | options
            )
        self.processes.append(process)
        return process

    def python(self, code, *arguments, **options):
        return self.start(sys.executable, "-c", code, *arguments, **options)

    def engine(self, *arguments):
        process = self.start(self.environment["ENGINE_BIN"], *arguments, "--json")
        output, _ = process.communicate(timeout=PATIENCE_SECONDS)
        assert process.returncode == 0, output
        return json.loads(output)

    def stderr(self):
        return (self.folder / "stderr").read_text()

    def close(self):
        for process in self.processes:
            with process:
                process.kill()


class Server:
    def __init__(self, machine, **env):
        self.machine, self.env, self.token = machine, env, ""
        self.url = f"http://127.0.0.1:{machine.port}"
        self.start()

    def start(self):
        program = self.machine.environment["ENGINE_BIN"]
        self.process = self.machine.start(program, "serve", "--listen", self.url.removeprefix("http://"), env=self.env)
        eventually(lambda: is_listening(self.machine.port))
        self.call("GET", "/health")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def add_admin(self):
        self.machine.engine("user", "add", "ann", "--role", "admin")
        self.token = self.machine.engine("token", "create", "ann")["token"]

    def call(self, method, path, body=None, content_type="application/json"):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        request = urllib.request.Request(f"{self.url}/api/v1{path}", data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as reply:
            return json.load(reply)

    def submit(self, shadow_id, text, files=None):
        parts = [('name="deliverable_text"', text.encode())]
        parts += [(f'name="files"; filename="{name}"', content) for name, content in (files or {}).items()]
        body = b"".join(
            f"--cut\r\nContent-Disposition: form-data; {it}\r\n\r\n".encode() + data + b"\r\n" for it, data in parts
        )
        self.call("POST", f"/tasks/{shadow_id}/approve", body + b"--cut--\r\n", "multipart/form-data; boundary=cut")

    def task(self, shadow_id):
        return self.call("GET", f"/tasks/{shadow_id}")

    def undelivered(self):
        return [task["id"] for task in self.call("GET", "/deliveries")]

    def wait_until_acknowledged(self, shadow_id):
        eventually(lambda: shadow_id not in self.undelivered())


class Host:
    def __init__(self, machine, name="opc", project="default"):
        self.machine = machine
        self.store = OPCStore(machine.folder / name / "projects" / project / "tasks.db")
        asyncio.run(self.store.initialize())

    def start(self, kill_at=None, victim=0, **env):
        kill = [kill_at, str(victim)] if kill_at else []
        script = str(STAND_IN / "host_process.py")
        self.process = self.machine.start(sys.executable, script, self.store.db_path, *kill, env=env)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def add(self, task_id, has_item=True, **fields):
        item_id = f"wi-{task_id}" if has_item else ""
        self.store.write("task", task_id, Task(task_id, linked_work_item_id=item_id, **fields))
        if has_item:
            self.store.write("item", item_id, DelegationWorkItem(item_id))
            self.store.write("link", item_id, task_id)

    def send(self, *task_ids, agent="shadow"):
        print(json.dumps([agent, *task_ids]), file=self.process.stdin, flush=True)

    def dispatch(self, *task_ids, agent="shadow"):
        self.send(*task_ids, agent=agent)
        return json.loads(self.process.stdout.readline())

    def attempt(self, task_id, **fields):
        self.add(task_id, **fields)
        return self.dispatch(task_id)[0]

    def park(self, task_id, **fields):
        result = self.attempt(task_id, **fields)
        assert result["status"] == "awaiting_human", result["content"]
        return result["artifacts"]["shadow_task_id"]

    def move(self, task_id, phase, with_task=True):
        task, item = self.task(task_id), self.item(task_id)
        item.phase, task.status = Phase(phase), task_status_for_phase(Phase(phase))
        self.store.write("item", item.work_item_id, item)
        if with_task:
            self.store.write("task", task_id, task)

    def task(self, task_id):
        return self.store.read("task", task_id)

    def item(self, task_id):
        return self.store.read("item", f"wi-{task_id}")

    def endings(self, task_id):
        return self.store.read("endings", task_id) or []

    def complete_a_round(self, server):
        """Results are delivered oldest first, so every earlier one has been looked at when this returns."""
        last = self.park("last")
        server.submit(last, "last")
        eventually(lambda: self.endings("last"))
        server.wait_until_acknowledged(last)
