import datetime
import json

from harness import SOURCE
from opc.core.models import Phase, Task


def test_a_park_leaves_the_work_item_waiting_and_the_task_on_offer(server, host):
    shadow = server.task(host.park("t", title="Check {{ this }}", assigned_to="legal", priority=2, session_id="s"))
    assert (host.task("t").status, host.item("t").phase) == ("awaiting_human", "awaiting_human")
    expected = {
        "status": "pending",
        "title": "Check {{ this }}",
        "description": "Clause 4 matters most.\n\nUpstream: the draft.",
        "assigned_role": "legal",
        "priority": 2,
        "opc_task_id": "t",
        "opc_session_id": "s",
        "opc_project_id": "default",
        "opc_work_item_id": "wi-t",
    }
    assert {key: shadow[key] for key in expected} == expected


def test_simultaneous_parks_make_one_task_for_each_of_the_hosts(server, host):
    host.add("a")
    host.add("b")
    results = host.dispatch("a", "b", "a", "a")
    opened = {task["id"]: task["opc_task_id"] for task in server.call("GET", "/tasks")}
    assert len(opened) == 2
    assert [opened[result["artifacts"]["shadow_task_id"]] for result in results] == ["a", "b", "a", "a"]


def test_metadata_that_is_not_json_is_carried_over(server, host):
    cycle, deep = [], []
    cycle.append(cycle)
    for _ in range(200):
        deep = [deep]
    cases = {
        "due": (datetime.datetime(2026, 1, 2, 3, 4), "2026-01-02T03:04:00"),
        "tags": ({"b", "a"}, ["a", "b"]),
        "scores": ((float("nan"), float("inf"), 0.5), [None, None, 0.5]),
        "keys": ({1: Phase.READY, (2, 3): b"x"}, {"1": "ready", "[2, 3]": "x"}),
        "surrogate": ("a\udc80", "a?"),
        "huge": (10**400, str(10**400)),
        "cycle": (cycle, [None]),
    }
    metadata = {key: given for key, (given, _) in cases.items()} | {"deep": deep, "parent": Task("p")}
    stored = server.task(host.park("t", metadata=metadata))["opc_metadata"]
    assert {key: stored[key] for key in cases} == {key: expected for key, (_, expected) in cases.items()}
    assert stored["parent"]["id"] == "p"


def test_a_park_fails_when_the_server_refuses_or_is_down(server, host):
    refused = host.attempt("large", description="x" * (3 << 20))
    server.kill()
    unheard = host.attempt("t")
    assert (refused["status"], unheard["status"]) == ("failed", "failed")
    assert f"cannot reach the engine at {server.url}" in unheard["content"]


def test_nothing_is_parked_against_the_hosts_policy_or_without_a_stored_task(server, host):
    host.store.write("ephemeral", "prompt", Task("prompt", metadata={"ephemeral": True}))
    assert "nowhere to go" in host.dispatch("prompt")[0]["content"]
    assert host.attempt("t", metadata={"confidential": True})["content"] == "the policy forbids it"
    assert server.call("GET", "/tasks") == []


def test_other_agents_are_launched_as_before(host):
    host.add("t")
    assert host.dispatch("t", agent="codex") == [{"status": "done", "content": "by a model", "artifacts": {}}]


def test_the_package_imports_and_parks_without_openopc(machine, server):
    code = """
import asyncio, importlib.util, json, types
from shadow_adapter.adapter import ShadowModeAdapter
assert importlib.util.find_spec("opc") is None
task = types.SimpleNamespace(id="t", title="", description="", session_id=None, project_id="p", assigned_to="",
                             priority=0, metadata={"wi_id": "w"})
print(json.dumps(vars(asyncio.run(ShadowModeAdapter().execute(task, ".")))))
"""
    result = json.loads(machine.python(code, env={"PYTHONPATH": str(SOURCE)}).stdout.read())
    assert result["status"] == "awaiting_human"
    assert server.task(result["artifacts"]["shadow_task_id"])["opc_work_item_id"] == "w"
