import os
import pty

import pytest
from harness import Host, Machine, Server


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    yield machine
    machine.close()
    if (tmp_path / "stderr").exists():
        print(machine.stderr())


@pytest.fixture
def terminal():
    """Gives the options that start a process in a terminal, where the answer has been typed."""
    ours, theirs = pty.openpty()

    def typed(answer):
        os.write(ours, f"{answer}\n".encode())
        return {"stdin": theirs, "stderr": theirs}

    yield typed
    os.close(ours)
    os.close(theirs)


@pytest.fixture
def server(machine):
    server = Server(machine)
    server.add_admin()
    return server


@pytest.fixture
def host(machine, server):
    return Host(machine).start()
