"""Opening the engine's task for a task of the host."""

import asyncio
import logging

from . import _writeback
from ._client import Client, ShadowTask
from ._connection import Connection
from ._errors import EngineError, Unreachable
from ._host import Store, Task, TaskResult, TaskStatus
from ._plain import plain

_log = logging.getLogger("shadow_adapter")

# Enough to ride out a restart of the server.
_RETRY_PAUSES_SECONDS = (0.25, 0.75)


async def park(task: Task, brief: str, store: Store | None) -> TaskResult:
    try:
        shadow = await _open(task, brief, store)
    except Exception as error:
        _log.error("task %s is not parked: %s", task.id, error, exc_info=not isinstance(error, EngineError))
        return TaskResult(status=TaskStatus.FAILED, content=f"The task could not be parked: {error}", artifacts={})
    return TaskResult(
        status=TaskStatus.AWAITING_HUMAN,
        content=f"Parked as shadow task {shadow['id']}, until someone submits the work.",
        artifacts={
            "shadow_task_id": shadow["id"],
            "opc_task_id": shadow["opc_task_id"],
            "opc_work_item_id": shadow["opc_work_item_id"],
            "parked_at": shadow["parked_at"],
            "status": shadow["status"],
        },
    )


async def _open(task: Task, brief: str, store: Store | None) -> ShadowTask:
    if store is not None and await store.get_task(task.id) is None:
        raise EngineError("the host does not store this task, so its result would have nowhere to go")
    request = _request(task, brief)
    client = await asyncio.to_thread(Connection.from_settings().client_with_account)
    shadow = await _create(client, request)
    # The last round's result is in the host but was never acknowledged, so the engine still answers with it.
    if store is not None and await _writeback.is_written(store, shadow):
        await asyncio.to_thread(client.acknowledge, shadow)
        shadow = await _create(client, request)
    return shadow


async def _create(client: Client, request: dict[str, object]) -> ShadowTask:
    """Repeating is safe: the engine keeps one unacknowledged task for each task of the host."""
    for pause in _RETRY_PAUSES_SECONDS:
        try:
            return await asyncio.to_thread(client.create, request)
        except Unreachable:
            await asyncio.sleep(pause)
    return await asyncio.to_thread(client.create, request)


def _request(task: Task, brief: str) -> dict[str, object]:
    metadata = task.metadata or {}
    links = [getattr(task, "linked_work_item_id", "")]
    links += [metadata.get(key) for key in ("work_item_id", "linked_work_item_id", "wi_id")]
    return {
        "deliver": True,
        "title": (task.title or "").strip() or f"Task {task.id}",
        "description": brief,
        "assigned_role": task.assigned_to,
        "priority": task.priority,
        "opc_task_id": task.id,
        "opc_session_id": task.session_id,
        "opc_project_id": task.project_id or "default",
        "opc_work_item_id": next((str(link) for link in links if link), ""),
        "opc_metadata": plain(metadata),
    }
