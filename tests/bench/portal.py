#!/usr/bin/env python3
"""Measures how long each page of the portal takes to serve, with the binary that it is given."""

import argparse
import http.client
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench import LATENCY_SAMPLES, ROUNDS, latency
from server import CLIENTS, Server, timed

PASSWORD = "correct horse"
# Each person's role. `fay` sees every run that is parked, `sam` a twentieth of all, `olga` a few, and `nick` none.
PEOPLE = {"ann": "admin", "fay": "clerk", "sam": "sales", "olga": "office", "nick": "nobody"}
SET = {"action": "set", "value": 1}
RECIPES: dict[str, Any] = {
    "done": {"vars": {"note": "none"}, "schedule": "0 0 1 1 *", "steps": [SET, SET, SET]},
    "fails": {"steps": [SET, {"id": "divide", "action": "set", "value": "{{ steps.step1.output.missing }}"}]},
    "hears": {"steps": [{"action": "signal", "name": "go"}]},
    "items": {"steps": [{"id": "each", "for_each": "{{ range(count) | list }}", **SET}], "vars": {"count": 1}},
}
# Who starts what, in turn. `sign` is the server's own recipe, which parks on the role `clerk`.
MIX = [("ann", "done")] * 10 + [("ann", "sign")] * 7 + [("ann", "fails"), ("ann", "hears"), ("sam", "done")]


class Browser:
    def __init__(self, port: int, name: str | None = None) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port)
        self.cookies: dict[str, str] = {}
        if name:
            token = re.findall(r'name="csrf" value="(\w+)"', self.get("/login"))[0]
            self.ask("POST", "/login", 303, {"csrf": token, "username": name, "password": PASSWORD})

    def ask(self, method: str, path: str, status: int, form: dict[str, str] | None = None) -> str:
        cookies = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        self.connection.request(method, path, urllib.parse.urlencode(form) if form else None, {"Cookie": cookies})
        reply = self.connection.getresponse()
        page = reply.read().decode()
        if reply.status != status:
            raise SystemExit(f"{path}: {reply.status} {page}")
        self.cookies.update(re.findall(r"(?im)^set-cookie: (\w+)=([^;]*)", str(reply.headers)))
        return page

    def get(self, path: str) -> str:
        return self.ask("GET", path, 200)


def add_people(server: Server) -> None:
    for name, role in PEOPLE.items():
        add = [*server.engine, "user", "add", name, "--role", role, "--password-stdin"]
        subprocess.check_output(add, input=PASSWORD, text=True)
        server.tokens[name] = subprocess.check_output([*server.engine, "token", "create", name], text=True).strip()


def start(server: Server, name: str, recipe: str, **variables: object) -> Any:
    return server.client(name).call("runs?wait=60s", {"recipe": recipe, "vars": variables})


def start_many(server: Server, runs: int) -> None:
    clients = {name: server.client(name) for name, _ in MIX}
    for number in range(runs):
        name, recipe = MIX[number % len(MIX)]
        clients[name].call("runs?wait=30s", {"recipe": recipe})


def pages_of_lists(oldest: str) -> list[str]:
    filters = ["status=failed", "status=waiting", "status=cancelled", "recipe=sign", "by=sam", "since=24h"]
    searches = [f"q={oldest[-8:]}", "q=nothing", f"before={oldest}", "status=failed&recipe=done&by=sam&since=7d"]
    inbox = ["/", "/?q=nothing", "/?page=20", "/account"]
    return [*inbox, "/runs", *(f"/runs?{it}" for it in filters + searches), "/recipes", "/recipes/done", "/schedules"]


def pages_of_runs(server: Server, name: str) -> list[str]:
    parked, failed, listening = (start(server, name, recipe) for recipe in ("sign", "fails", "hears"))
    of_parked = ["", "?step=step1", "?view=list", "/timeline", "/timeline?at=2", "/cancel", "/fork"]
    return [
        *(f"/runs/{parked['id']}{page}" for page in of_parked),
        f"/runs/{failed['id']}/resolve?step=divide",
        f"/runs/{listening['id']}/signal?name=go",
        f"/tasks/{parked['tasks'][0]['id']}",
    ]


def pages_of_admins(browser: Browser) -> list[str]:
    account = re.findall(r'href="(/admin/accounts/[0-9a-f-]{36})"', browser.get("/admin/accounts"))[0]
    return [account, *(f"/admin/{page}" for page in ("accounts", "accounts/new", "roles", "tokens", "workers"))]


def shortened(page: str) -> str:
    return re.sub(r"[0-9a-f-]{36}", "ID", page)


def measure_pages(server: Server, runs: int, samples: int) -> None:
    oldest = start(server, "olga", "done")["id"]
    with ThreadPoolExecutor(CLIENTS) as pool:
        took = timed(lambda: list(pool.map(start_many, [server] * CLIENTS, [runs // CLIENTS] * CLIENTS)))
    print(f"{runs:,} runs stored in {took:.0f} s")
    slowest = []
    for name in [None, *PEOPLE]:
        browser = Browser(server.port, name)
        pages = pages_of_lists(oldest) if name else ["/login"]
        pages += pages_of_runs(server, name) if name in ("ann", "olga") else []
        pages += pages_of_admins(browser) if name == "ann" else []
        for page in pages:
            seconds = [timed(browser.get, page) for _ in range(samples)]
            slowest.append((statistics.median(seconds), f"GET {shortened(page)} as {name}: {latency(seconds)}"))
            print(slowest[-1][1])
    print(f"the slowest page: {max(slowest)[1]}")


def measure_first_time(server: Server, label: str, page: str) -> None:
    """Each time on a server that has just started, and so has nothing cached."""
    first, again = [], []
    for _ in range(ROUNDS):
        server.kill()
        server.start()
        browser = Browser(server.port, "ann")
        first.append(timed(browser.get, page))
        again.append(timed(browser.get, page))
    print(f"{label}: the first time {statistics.median(first):.3f} s, then {statistics.median(again):.3f} s")


def measure_large_runs(server: Server, items: int) -> None:
    run = start(server, "ann", "montage")["id"]
    for label, page in {
        "run": f"/runs/{run}",
        "timeline": f"/runs/{run}/timeline",
        "recipe": "/recipes/montage",
    }.items():
        measure_first_time(server, f"the 2,122-task graph's {label}", page)
    run = start(server, "ann", "items", count=items)["id"]
    while server.client("ann").call("runs?recipe=items")[0]["status"] == "running":
        time.sleep(0.5)
    for page in ("", "?step=each&only=failed", "/timeline", f"/timeline?at={items}"):
        measure_first_time(server, f"GET /runs/ID{page}, of {items:,} items", f"/runs/{run}{page}")


def main() -> None:
    shared = Path(os.environ.get("SHARED_DIR", Path(__file__).resolve().parents[3] / "shared"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=Path, help="a release build")
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=50_000, help="of the one long run, which has two events for each")
    parser.add_argument("--samples", type=int, default=LATENCY_SAMPLES)
    parser.add_argument("--dags", type=Path, default=shared / "dags")
    args = parser.parse_args()
    tasks = json.loads((args.dags / "montage-2122.json").read_text())["tasks"]
    montage = {"steps": [{"id": task["id"], "needs": task["parents"], **SET} for task in tasks]}
    with tempfile.TemporaryDirectory() as scratch:
        server = Server(args.engine.resolve(), Path(scratch))
        for name, recipe in {**RECIPES, "montage": montage}.items():
            (server.scratch / f"{name}.yaml").write_text(json.dumps(recipe, indent=1))
        add_people(server)
        with server:
            measure_pages(server, args.runs, args.samples)
            measure_large_runs(server, args.items)


if __name__ == "__main__":
    main()
