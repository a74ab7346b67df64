"""Writing a result into the host's store, so that a repeat after a crash at any point changes nothing twice.

One write decides it: the work item's new phase, or without a work item the task's new status. That write also
records which of the engine's tasks it came from.
"""

import importlib
from collections.abc import Awaitable, Callable
from typing import Any

from ._client import ShadowTask
from ._host import Store, Task, TaskStatus, WorkItem

_DELIVERED = "delivered_shadow_task_id"
_ENDED_STATUSES = ("done", "failed", "cancelled")
_ENDED_PHASES = ("approved", "failed", "cancelled")
# The host has yet to record the park, or will park again, and either would overwrite the result.
_BUSY_STATUSES = ("pending", "running")


class NotYet(Exception):
    """The host is still working on the task."""


class UnknownTask(Exception):
    """This store has no such task. Another host with the same project name may have it."""


class Unwanted(Exception):
    """The host can never take this result."""


async def is_written(store: Store, shadow: ShadowTask) -> bool:
    task, item = await _read(store, shadow)
    return _has_come_from(item or task, shadow)


async def is_cancelled(store: Store, shadow: ShadowTask) -> bool:
    task, item = await _read(store, shadow)
    return task is not None and (task.status == "cancelled" or (item is not None and item.phase == "cancelled"))


async def write(store: Store, shadow: ShadowTask, fetch: Callable[[], Awaitable[dict[str, Any]]]) -> None:
    task, item = await _read(store, shadow)
    if not _has_come_from(item or task, shadow):
        _check_is_waiting(task, item, shadow)
        result = await fetch()
        # The host may have moved on during the download.
        task, item = await _read(store, shadow)
        _check_is_waiting(task, item, shadow)
        await (
            _end_task(store, task, shadow, result) if item is None else _move_item(store, task, item, shadow, result)
        )
    if item is not None:
        await _align_status(store, shadow)


async def _read(store: Store, shadow: ShadowTask) -> tuple[Task | None, WorkItem | None]:
    item_id = shadow["opc_work_item_id"]
    return await store.get_task(shadow["opc_task_id"]), await store.get_delegation_work_item(
        item_id
    ) if item_id else None


def _has_come_from(record: Task | WorkItem | None, shadow: ShadowTask) -> bool:
    return record is not None and bool((record.metadata or {}).get(_DELIVERED) == shadow["id"])


def _check_is_waiting(task: Task | None, item: WorkItem | None, shadow: ShadowTask) -> None:
    if task is None:
        raise UnknownTask
    if task.status in _ENDED_STATUSES:
        raise Unwanted(f"its task is already {task.status.value}")
    if item is None and shadow["opc_work_item_id"]:
        raise Unwanted("its work item is gone")
    if item is not None and item.phase in _ENDED_PHASES:
        raise Unwanted(f"its work item is already {item.phase.value}")
    if task.status in _BUSY_STATUSES or (item is not None and item.phase == "running"):
        raise NotYet


async def _end_task(store: Store, task: Task, shadow: ShadowTask, result: dict[str, Any]) -> None:
    task.status = TaskStatus(result["status"])
    task.metadata = {**(task.metadata or {}), _DELIVERED: shadow["id"]}
    await _save_result(store, task, result)


async def _move_item(store: Store, task: Task, item: WorkItem, shadow: ShadowTask, result: dict[str, Any]) -> None:
    phases, earlier_result = _phases(), task.result
    is_done = result["status"] == "done"
    try:
        phase = phases.Phase(
            (shadow["opc_metadata"].get("target_phase") or "approved") if is_done else result["status"]
        )
        phases.validate_transition(item.phase, phase)
    except (phases.InvalidPhaseTransition, ValueError) as error:
        raise Unwanted(str(error)) from error
    # The result goes first, since the phase's hooks wake whoever reads it.
    await _save_result(store, task, result)
    try:
        moved = await store.update_delegation_work_item(
            item.work_item_id,
            phase=phase,
            metadata_updates={_DELIVERED: shadow["id"]},
            **{"deliverable_summary" if is_done else "blocked_reason": result["summary"]},
        )
        refusal = "its work item is gone" if moved is None else ""
    except phases.InvalidPhaseTransition as error:
        refusal = str(error)
    if refusal:
        if task := await store.get_task(task.id):
            await _save_result(store, task, earlier_result)
        raise Unwanted(refusal)


async def _save_result(store: Store, task: Task, result: dict[str, Any] | None) -> None:
    task.result, task.execution_lock, task.execution_locked_at = result, False, None
    await store.save_task(task)


async def _align_status(store: Store, shadow: ShadowTask) -> None:
    """A hook of the host does this too, but its failures are swallowed, and a crash can come before it."""
    task, item = await _read(store, shadow)
    if task is None or item is None or task.status != TaskStatus.AWAITING_HUMAN:
        return
    if (status := _phases().task_status_for_phase(item.phase)) != task.status:
        task.status = status
        await store.save_task(task)


def _phases() -> Any:
    return importlib.import_module("opc.layer2_organization.phase")
