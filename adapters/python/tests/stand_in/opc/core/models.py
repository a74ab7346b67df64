from dataclasses import dataclass, field
from enum import Enum


def _words(name, words):
    return Enum(name, {word.upper(): word for word in words.split()}, type=str, module=__name__)


AgentStatus = _words("AgentStatus", "idle running blocked error")
TaskStatus = _words(
    "TaskStatus", "pending running blocked awaiting_manager_review awaiting_human done failed cancelled"
)
Phase = _words(
    "Phase", "ready ready_for_rework running paused awaiting_manager_review awaiting_human approved failed cancelled"
)


@dataclass
class Task:
    id: str
    title: str = "Review the contract"
    description: str = "Clause 4 matters most."
    session_id: str | None = None
    project_id: str = "default"
    assigned_to: str = ""
    priority: int = 5
    status: TaskStatus = TaskStatus.PENDING
    result: dict | None = None
    metadata: dict = field(default_factory=dict)
    execution_lock: bool = False
    execution_locked_at: object = None
    linked_work_item_id: str = ""


@dataclass
class TaskResult:
    status: TaskStatus
    content: str = ""
    artifacts: dict = field(default_factory=dict)


@dataclass
class DelegationWorkItem:
    work_item_id: str
    phase: Phase = Phase.READY
    deliverable_summary: str = ""
    blocked_reason: str = ""
    metadata: dict = field(default_factory=dict)
