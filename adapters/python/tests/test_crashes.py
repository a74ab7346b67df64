import signal

import pytest
from harness import PATIENCE_SECONDS, Host, eventually


def was_killed(side):
    return side.process.wait(PATIENCE_SECONDS) == -signal.SIGKILL


def test_a_result_outlasts_both_sides_being_down(machine, server, host):
    shadow_id = host.park("t")
    host.kill()
    server.submit(shadow_id, "Signed.")
    server.kill()
    (machine.folder / "stderr").write_text("")
    host.start()
    eventually(lambda: "cannot reach the engine" in machine.stderr())
    server.start()
    server.wait_until_acknowledged(shadow_id)
    assert host.endings("t") == [("approved", "Signed.")]


@pytest.mark.parametrize("moment", ["result saved", "phase saved"])
def test_a_host_killed_before_it_acknowledges_moves_the_item_once(machine, server, moment):
    host = Host(machine).start(kill_at=moment)
    shadow_id = host.park("t")
    server.submit(shadow_id, "Signed.")
    assert was_killed(host)
    assert server.undelivered() == [shadow_id]
    host.start()
    server.wait_until_acknowledged(shadow_id)
    assert (host.endings("t"), host.task("t").status) == ([("approved", "Signed.")], "done")


def test_a_task_without_a_work_item_is_written_once(machine, server):
    host = Host(machine).start(kill_at="result saved")
    shadow_id = host.park("t", has_item=False)
    server.submit(shadow_id, "Signed.")
    assert was_killed(host)
    host.start(kill_at="result saved")
    server.wait_until_acknowledged(shadow_id)
    assert (host.task("t").status, host.task("t").result["content"]) == ("done", "Signed.")
    assert host.process.poll() is None


def test_a_server_killed_between_the_write_and_the_acknowledgement_causes_no_second_write(server, host):
    shadow_id = host.park("t")
    host.kill()
    server.submit(shadow_id, "Signed.")
    host.start(kill_at="phase saved", victim=server.process.pid)
    assert was_killed(server)
    server.start()
    server.wait_until_acknowledged(shadow_id)
    assert host.endings("t") == [("approved", "Signed.")]


def test_a_host_killed_before_it_records_the_park_gets_the_same_work(machine, server):
    host = Host(machine).start(kill_at="parked")
    host.add("t")
    host.send("t")
    assert was_killed(host)
    [shadow] = server.call("GET", "/tasks")
    server.submit(shadow["id"], "Signed.")
    host.move("t", "ready")
    host.start().complete_a_round(server)
    assert server.undelivered() == [shadow["id"]]
    assert host.dispatch("t")[0]["artifacts"]["shadow_task_id"] == shadow["id"]
    server.wait_until_acknowledged(shadow["id"])
    assert host.endings("t") == [("approved", "Signed.")]


def test_rework_after_an_unacknowledged_result_opens_a_new_task(machine, server):
    host = Host(machine).start(kill_at="phase saved")
    first = host.park("t")
    server.submit(first, "Draft.")
    assert was_killed(host)
    host.move("t", "ready_for_rework")
    # The loop's one round comes before the store is open, so the park meets the old result first.
    second = host.start(SHADOW_POLL_SECONDS="3600").dispatch("t")[0]["artifacts"]["shadow_task_id"]
    assert (server.task(second)["status"], server.undelivered()) == ("pending", [])
    assert host.endings("t") == [("approved", "Draft.")]
