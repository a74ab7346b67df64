from pathlib import Path

import pytest
from harness import Host, eventually
from shadow_adapter._result import outcome


def test_a_result_arrives_with_its_attachments_before_the_hooks_run(machine, server, host):
    files = {"合同 (v2).pdf": bytes(range(256)), "notes.txt": b"notes"}
    shadow_id = host.park("t")
    server.submit(shadow_id, "Signed.", files)
    server.wait_until_acknowledged(shadow_id)
    task = host.task("t")
    assert host.endings("t") == [("approved", "Signed.")]
    assert (task.status, task.execution_lock, host.item("t").deliverable_summary) == ("done", False, "Signed.")
    paths = [Path(attachment["path"]) for attachment in task.result["artifacts"]["attachments"]]
    assert [path.read_bytes() for path in paths] == list(files.values())
    assert {path.parent for path in paths} == {machine.folder / "shadow_uploads" / shadow_id}
    assert paths[0] == machine.folder / "shadow_uploads" / task.result["artifacts"]["deliverable_files"][0]


@pytest.mark.parametrize(("act", "ending"), [("reject", "failed"), ("cancel", "cancelled")])
def test_a_refusal_is_never_reported_as_done(server, host, act, ending):
    for shadow_id in [host.park("t", metadata={"target_phase": "approved"}), host.park("alone", has_item=False)]:
        server.call("POST", f"/tasks/{shadow_id}/{act}", {"text": "Not lawful."})
        server.wait_until_acknowledged(shadow_id)
    assert [host.item("t").phase, host.task("t").status, host.task("alone").status] == [ending] * 3
    assert not host.task("t").result["submitted_by_human"]
    assert ("Not lawful." in host.item("t").blocked_reason) == (act == "reject")


@pytest.mark.parametrize(
    ("status", "submitted_at", "reason", "expected"),
    [
        ("submitted", "2026-01-01T00:00:00Z", None, "done"),
        ("failed", "2026-01-01T00:00:00Z", "no store.db", "done"),
        ("failed", "2026-01-01T00:00:00Z", "rejected: no", "failed"),
        ("failed", None, "no store.db", "failed"),
        ("cancelled", "2026-01-01T00:00:00Z", None, "cancelled"),
        ("orphaned", None, None, "failed"),
    ],
)
def test_imported_work_is_done_if_it_was_submitted(status, submitted_at, reason, expected):
    shadow = {"status": status, "submitted_at": submitted_at, "extra_metadata": {"failure_reason": reason}}
    assert outcome(shadow) == expected


def test_the_metadata_may_name_another_phase(server, host):
    shadow_id = host.park("t", metadata={"target_phase": "ready_for_rework"})
    server.submit(shadow_id, "Again.")
    server.wait_until_acknowledged(shadow_id)
    assert (host.item("t").phase, host.task("t").status) == ("ready_for_rework", "pending")


def test_a_result_that_the_host_cannot_take_is_final_and_changes_nothing(machine, server, host):
    names = ["cancelled", "item cancelled", "paused", "gone"]
    shadow_ids = [host.park(name) for name in names]
    host.kill()
    host.move("cancelled", "cancelled")
    host.move("item cancelled", "cancelled", with_task=False)
    host.move("paused", "paused")
    host.store.write("item", "wi-gone", None)
    before = [(host.task(name), host.item(name)) for name in names]
    for shadow_id in shadow_ids:
        server.submit(shadow_id, "Too late.")
    host.start()
    eventually(lambda: not server.undelivered())
    assert [(host.task(name), host.item(name)) for name in names] == before
    assert "paused cannot become approved" in machine.stderr()


def test_a_cancel_between_the_two_writes_wins(server, host):
    shadow_id = host.park("t", metadata={"cancelled_during_delivery": True})
    parked = host.task("t").result
    server.submit(shadow_id, "Too late.")
    server.wait_until_acknowledged(shadow_id)
    assert (host.item("t").phase, host.task("t").result, host.endings("t")) == ("cancelled", parked, [])


def test_work_cancelled_in_the_host_is_withdrawn_from_the_engine(server, host):
    kept, withdrawn = host.park("kept"), host.park("t")
    host.move("t", "cancelled")
    eventually(lambda: server.task(withdrawn)["status"] == "cancelled")
    assert server.task(kept)["status"] == "pending"


def test_another_hosts_results_are_left_for_it_and_hold_nothing_up(machine, server, host):
    other = Host(machine, "other").start()
    names = [f"t{number}" for number in range(101)]
    for name in names:
        other.add(name)
    shadow_ids = [result["artifacts"]["shadow_task_id"] for result in other.dispatch(*names)]
    other.kill()
    for shadow_id in shadow_ids:
        server.submit(shadow_id, "Theirs.")
    host.complete_a_round(server)
    other.start()
    eventually(lambda: not server.undelivered())
    assert [other.endings(name) for name in names] == [[("approved", "Theirs.")]] * len(names)


def test_a_result_waits_until_its_attachments_can_be_written(machine, server, host):
    obstacle = machine.folder / "shadow_uploads"
    obstacle.touch()
    shadow_id = host.park("t")
    server.submit(shadow_id, "Signed.", {"a.txt": b"a"})
    host.complete_a_round(server)
    assert (server.undelivered(), host.endings("t")) == ([shadow_id], [])
    obstacle.unlink()
    server.wait_until_acknowledged(shadow_id)
    assert host.endings("t") == [("approved", "Signed.")]
