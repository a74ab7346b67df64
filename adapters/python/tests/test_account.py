import http.server
import re
import stat
import threading

import pytest
from harness import Host, Server, eventually
from shadow_adapter._client import is_loopback


def roles(machine):
    return {account["username"]: account["roles"] for account in machine.engine("user", "list")}


@pytest.fixture
def redirector():
    """Records the Authorization header of each request, and redirects it to itself."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append((self.path, self.headers.get("Authorization")))
            self.send_response(302)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        do_POST = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}", seen
        listener.shutdown()


def test_the_adapter_is_an_admin_only_once_a_person_is(machine):
    server, host = Server(machine), Host(machine).start()
    shadow_id = host.park("t")
    assert roles(machine) == {"openopc": []}
    assert stat.S_IMODE((machine.home / "openopc.token").stat().st_mode) == 0o600
    server.kill()
    (machine.folder / "stderr").write_text("")
    server.start()
    assert re.search(r"/setup\?token=\w+", machine.stderr())
    server.add_admin()
    eventually(lambda: roles(machine)["openopc"] == ["admin"])
    host.move("t", "ready")
    assert host.dispatch("t")[0]["artifacts"]["shadow_task_id"] == shadow_id


def test_the_first_registration_stays_a_persons(machine):
    server, host = Server(machine, ENGINE_OPEN_REGISTRATION="1"), Host(machine).start()
    assert "register yours" in host.attempt("early")["content"]
    assert "admin" in server.call("POST", "/auth/register", {"username": "ann", "password": "long enough 1"})["roles"]
    assert host.attempt("t")["status"] == "awaiting_human"


def test_a_person_with_the_adapters_name_gains_nothing(machine, server):
    machine.engine("user", "add", "openopc")
    assert "is a person's" in Host(machine).start().attempt("t")["content"]
    assert (roles(machine)["openopc"], (machine.home / "openopc.token").exists()) == ([], False)


def test_a_revoked_token_stays_revoked(machine, host):
    host.park("t")
    machine.engine("token", "revoke", (machine.home / "openopc.token").read_text())
    assert "401" in host.attempt("after")["content"]


def test_a_given_token_needs_no_home_and_meets_no_proxy(machine, server, redirector):
    proxy, seen = redirector
    machine.engine("user", "add", "remote", "--worker")
    token = machine.engine("token", "create", "remote")["token"]
    (machine.folder / ".env").write_text(f"ENGINE_SERVER={server.url}/\nENGINE_TOKEN='{token}'\n")
    host = Host(machine).start(ENGINE_HOME="absent", ENGINE_BIN="absent", SHADOW_API_PORT="", http_proxy=proxy)
    shadow_id = host.park("t")
    server.submit(shadow_id, "Signed.", {"a.txt": b"a"})
    server.wait_until_acknowledged(shadow_id)
    assert (host.endings("t"), seen) == ([("approved", "Signed.")], [])
    assert "openopc" not in roles(machine)


def test_a_token_follows_no_redirect(machine, redirector):
    url, seen = redirector
    assert "302" in Host(machine).start(ENGINE_SERVER=url, ENGINE_TOKEN="secret").attempt("t")["content"]
    assert ("/api/v1/tasks", "Bearer secret") in seen
    assert all(path != "/elsewhere" for path, _ in seen)


def test_every_spelling_of_loopback_is_known():
    local = ["localhost", "LOCALHOST.", "a.localhost", "127.0.0.2", "127.1", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0"]
    remote = ["engine.example", "127.0.0.1.example", "192.0.2.1", "[2001:db8::1]"]
    assert [host for host in local + remote if is_loopback(f"http://{host}:8800")] == local
