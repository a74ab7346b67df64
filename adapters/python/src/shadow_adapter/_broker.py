"""The two places where OpenOPC's broker is wrapped.

The broker offers an adapter no way to wait: it starts a child, and takes exit code 0 for finished work. It is also
the only thing near an adapter that holds the host's store.
"""

import functools
import importlib
import inspect
from typing import Any

from . import _delivery
from ._park import park

_WRAPPED = "_parks_shadow_tasks"


def wrap(adapter_class: type) -> None:
    broker_class = getattr(importlib.import_module("opc.layer3_agent.external_broker"), "ExternalAgentBroker", None)
    if broker_class is None:
        raise ImportError("OpenOPC's ExternalAgentBroker is not defined")
    if not getattr(broker_class, _WRAPPED, False):
        _deliver_to_every_store(broker_class)
        _park_instead_of_launching(broker_class, adapter_class)
        setattr(broker_class, _WRAPPED, True)


def _deliver_to_every_store(broker_class: Any) -> None:
    """A restarted host may never park again, and is still owed its results. It also rebinds the store later."""
    original = broker_class.__setattr__

    def set_attribute(broker: Any, name: str, value: Any) -> None:
        original(broker, name, value)
        if name == "store" and value is not None:
            _delivery.ensure_running(value)

    broker_class.__setattr__ = set_attribute


def _park_instead_of_launching(broker_class: Any, adapter_class: type) -> None:
    """Only the launch is replaced, so the host's approval policy still decides whether work may leave."""
    original = broker_class._run_monitored_process
    signature = inspect.signature(original)

    @functools.wraps(original)
    async def launch(broker: Any, *arguments: Any, **keywords: Any) -> Any:
        given = signature.bind(broker, *arguments, **keywords).arguments
        if not isinstance(given["adapter"], adapter_class):
            return await original(broker, *arguments, **keywords)
        _delivery.ensure_running(broker.store)
        # The task as prepared for launch has the upstream context in its description.
        brief = (given.get("launch_task") or given["task"]).description
        result = await park(given["task"], brief, broker.store)
        _delivery.hold_back(given["task"].id)
        return result

    broker_class._run_monitored_process = launch
