"""The external agent that OpenOPC knows as `shadow`."""

import contextlib
import importlib
from typing import Any, NoReturn

from . import _broker, _host, _settings
from ._host import AgentStatus, ExternalAgentAdapter, Task, TaskResult
from ._park import park
from .config import ShadowConfig

__all__ = ["ShadowModeAdapter"]


class ShadowModeAdapter(ExternalAgentAdapter):
    """Parks a task in the engine. Its result reaches the host's store later, once someone has done the work."""

    agent_type = "shadow"
    default_command = "shadow"

    def __init__(self, config: Any = None, shadow_config: ShadowConfig | None = None) -> None:
        super().__init__(config)
        if shadow_config is not None:
            _settings.apply(shadow_config)
        if _host.is_installed:
            _broker.wrap(ShadowModeAdapter)

    async def execute(self, task: Task, workspace_path: str) -> TaskResult:
        """Returns `AWAITING_HUMAN` once the engine has the task, and otherwise `FAILED`."""
        return await park(task, task.description, store=None)

    async def is_available(self) -> bool:
        """Even while the server is down: the host asks only once, and would give the work to a model."""
        return True

    async def get_status(self) -> AgentStatus:
        return AgentStatus.IDLE

    def build_invocation(self, task: Task, workspace_path: str | None = None) -> tuple[list[str], dict[str, Any]]:
        """What the host's approval policy and audit trail see. Nothing runs it."""
        command = ["shadow", "--mode", "park"]
        return command, {"agent": self.agent_type, "command": " ".join(command), "workspace": workspace_path}

    async def start_process(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise RuntimeError("this OpenOPC launches agents in a way that the shadow adapter cannot park")

    def agent_isolation_home_slug(self) -> str:
        return self.agent_type

    def supports_company_execution(self) -> bool:
        return True

    def supports_session_resume(self) -> bool:
        return False


if _host.is_installed:
    # A registry that imports this module is only half loaded by now. It registers the class itself, and the
    # first adapter that it makes wraps the broker.
    with contextlib.suppress(ImportError, AttributeError):
        importlib.import_module("opc.layer3_agent.adapters.registry").ADAPTER_CLASSES["shadow"] = ShadowModeAdapter
        _broker.wrap(ShadowModeAdapter)
