"""A running host. Each line of stdin asks it to dispatch some tasks at once, and it prints their results.

Its arguments are its store and, optionally, a moment and a process to kill then (0 for itself).
"""

import asyncio
import copy
import dataclasses
import json
import os
import signal
import sys

import shadow_adapter  # noqa: F401
from opc.core.models import Phase, TaskStatus
from opc.database.store import OPCStore
from opc.layer2_organization.phase import register_phase_transition_hook
from opc.layer2_organization.phase_hooks import sync_task_status_hook
from opc.layer3_agent.adapters.registry import AdapterRegistry
from opc.layer3_agent.external_broker import ExternalAgentBroker

STORE_PATH, *KILL = sys.argv[1:]


def reach(moment):
    if KILL and KILL[0] == moment:
        os.kill(int(KILL.pop()) or os.getpid(), signal.SIGKILL)
        KILL.clear()


class WatchedStore(OPCStore):
    async def save_task(self, task):
        await super().save_task(task)
        if task.result and "status" in task.result:
            reach("result saved")
            self._cancel_if_asked(task)

    def _cancel_if_asked(self, task):
        if task.metadata.get("cancelled_during_delivery"):
            item = self.read("item", task.linked_work_item_id)
            self.write("item", item.work_item_id, dataclasses.replace(item, phase=Phase.CANCELLED))


class Policy:
    async def authorize_external_action(self, task):
        return not task.metadata.get("confidential"), None


async def record_ending(previous, target, item, *, store):
    """Stands for the hooks that wake the dispatcher, and notes what it would find."""
    if target not in (Phase.RUNNING, Phase.AWAITING_HUMAN):
        task = await store.get_runtime_task_for_work_item(item.work_item_id)
        endings = store.read("endings", task.id) or []
        store.write("endings", task.id, [*endings, (target.value, task.result["content"])])
        reach("phase saved")


async def dispatch(broker, adapter, task):
    store, item_id = broker.store, task.linked_work_item_id
    task.status, task.execution_lock = TaskStatus.RUNNING, True
    if not task.metadata.get("ephemeral"):
        await store.save_task(task)
    await store.update_delegation_work_item(item_id, phase=Phase.RUNNING)
    prepared = copy.copy(task)
    prepared.description += "\n\nUpstream: the draft."
    result = await broker.run(type(adapter)(config=adapter.config), task, ".", prepared_task=prepared)
    reach("parked")
    task.status, task.result = result.status, {"content": result.content, "artifacts": result.artifacts}
    await store.save_task(task)
    if result.status == TaskStatus.AWAITING_HUMAN:
        await store.update_delegation_work_item(item_id, phase=Phase.AWAITING_HUMAN)
        await store.save_task(task)
    return dataclasses.asdict(result)


async def main():
    register_phase_transition_hook(record_ending)
    register_phase_transition_hook(sync_task_status_hook)
    registry = AdapterRegistry()
    await registry.initialize()
    # OpenOPC, too, may bind another store to a broker that it already has.
    broker = ExternalAgentBroker(OPCStore(STORE_PATH), Policy())
    broker.store = store = WatchedStore(STORE_PATH)
    await asyncio.sleep(0)
    await store.initialize()
    while line := await asyncio.to_thread(sys.stdin.readline):
        agent, *ids = json.loads(line)
        tasks = [store.read("task", it) or store.read("ephemeral", it) for it in ids]
        print(
            json.dumps(await asyncio.gather(*(dispatch(broker, registry.get(agent), it) for it in tasks))), flush=True
        )


asyncio.run(main())
