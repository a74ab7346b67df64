"""OpenOPC's types, or just enough of them to import and to park without it."""

import enum
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

__all__ = ["AgentStatus", "ExternalAgentAdapter", "Store", "Task", "TaskResult", "TaskStatus", "WorkItem"]

Store: TypeAlias = Any
Task: TypeAlias = Any
WorkItem: TypeAlias = Any

is_installed = False
if not TYPE_CHECKING:
    try:
        from opc.core.models import AgentStatus, TaskResult, TaskStatus
        from opc.layer3_agent.adapters.base import ExternalAgentAdapter

        is_installed = True
    except ModuleNotFoundError as missing:
        # An OpenOPC that lacks a dependency of its own is broken, not absent.
        if missing.name not in ("opc", "opc.core", "opc.core.models"):
            raise

if not is_installed:

    class AgentStatus(enum.StrEnum):
        IDLE = "idle"

    class TaskStatus(enum.StrEnum):
        AWAITING_HUMAN = "awaiting_human"
        FAILED = "failed"

    @dataclass
    class TaskResult:
        status: TaskStatus
        content: str = ""
        artifacts: dict[str, Any] = field(default_factory=dict)

    class ExternalAgentAdapter:
        def __init__(self, config: Any = None) -> None:
            self.config = config
