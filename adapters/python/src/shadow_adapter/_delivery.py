"""The loop that brings results to a store. It runs on the host's event loop, where the phase hooks are."""

import asyncio
import contextlib
import contextvars
import logging
import weakref
from collections.abc import Iterator

from . import _account, _result, _settings, _writeback
from ._client import Client, ShadowTask
from ._connection import Connection
from ._errors import EngineError
from ._host import Store

_log = logging.getLogger("shadow_adapter")

_ROUNDS_BETWEEN_CHORES = 15
# The chores read every open task, so a server that has many is asked less often.
_OPEN_TASKS_PER_EXTRA_ROUND = 100
_loops: "weakref.WeakKeyDictionary[Store, asyncio.Task[None]]" = weakref.WeakKeyDictionary()
_just_parked: set[str] = set()


def hold_back(task_id: str) -> None:
    """After it has recorded a park, the host saves its copy of the task once more, which would erase a result."""
    _just_parked.add(task_id)
    asyncio.get_running_loop().call_later(_pause_seconds(), _just_parked.discard, task_id)


def _pause_seconds() -> float:
    return float(_settings.get("SHADOW_POLL_SECONDS", "2"))


def ensure_running(store: Store) -> None:
    try:
        event_loop = asyncio.get_running_loop()
    except RuntimeError:
        return
    running = _loops.get(store)
    if running is None or running.done() or running.get_loop().is_closed():
        # In an empty context, so that it inherits nothing from the attempt that happened to start it.
        loop = _Delivery(store).run(_pause_seconds())
        _loops[store] = event_loop.create_task(loop, name="shadow deliveries", context=contextvars.Context())


class _Delivery:
    def __init__(self, store: Store) -> None:
        # Weak, so that the loop ends with the store.
        self._store = weakref.ref(store)
        self._is_account_settled = False
        self._rounds_until_chores = 0
        self._troubles: dict[str, str] = {}

    async def run(self, pause_seconds: float) -> None:
        while self._store() is not None:
            with self._surviving("cannot collect results"):
                await self._round()
            await asyncio.sleep(pause_seconds)

    async def _round(self) -> None:
        store = self._store()
        if store is None or not getattr(store, "is_ready", True):
            return
        with_chores = self._rounds_until_chores == 0
        self._rounds_until_chores = _ROUNDS_BETWEEN_CHORES if with_chores else self._rounds_until_chores - 1
        connection = Connection.from_settings()
        if with_chores and connection.uses_own_account and not self._is_account_settled:
            with self._surviving("cannot set up the adapter's account"):
                self._is_account_settled = await asyncio.to_thread(_account.promote)
        if (client := connection.client()) is None:
            return
        for shadow in await asyncio.to_thread(client.deliveries, getattr(store, "project_id", None)):
            with self._surviving(f"the result of shadow task {shadow['id']} stays undelivered"):
                await _deliver(client, store, shadow)
        if with_chores:
            await self._withdraw_cancelled(client, store)

    async def _withdraw_cancelled(self, client: Client, store: Store) -> None:
        open_tasks = await asyncio.to_thread(client.open_tasks)
        self._rounds_until_chores += len(open_tasks) // _OPEN_TASKS_PER_EXTRA_ROUND
        for shadow in open_tasks:
            with self._surviving(f"cannot withdraw shadow task {shadow['id']}"):
                if await _writeback.is_cancelled(store, shadow):
                    await asyncio.to_thread(client.cancel, shadow, "cancelled in OpenOPC")

    @contextlib.contextmanager
    def _surviving(self, subject: str) -> Iterator[None]:
        """The next round tries again, so a trouble that lasts is logged only once."""
        try:
            yield
        except Exception as error:
            if self._troubles.get(subject) != str(error):
                _log.warning("%s: %s", subject, error, exc_info=not isinstance(error, EngineError))
            self._troubles[subject] = str(error)
        else:
            self._troubles.pop(subject, None)


async def _deliver(client: Client, store: Store, shadow: ShadowTask) -> None:
    if shadow["opc_task_id"] in _just_parked:
        return
    try:
        await _writeback.write(store, shadow, lambda: asyncio.to_thread(_result.fetch, client, shadow))
    except _writeback.NotYet:
        return
    except _writeback.UnknownTask:
        raise EngineError(f"this host has no task {shadow['opc_task_id']}") from None
    except _writeback.Unwanted as reason:
        if shadow["status"] != "cancelled":
            _log.warning(
                "the host cannot take shadow task %s, whose result stays in the engine: %s", shadow["id"], reason
            )
    await asyncio.to_thread(client.acknowledge, shadow)
