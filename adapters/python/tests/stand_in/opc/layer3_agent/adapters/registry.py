import sys

from opc.core.models import AgentStatus
from opc.layer3_agent.adapters.base import ExternalAgentAdapter


class _PrintingAdapter(ExternalAgentAdapter):
    """In place of the coding agents."""

    agent_type = "codex"

    async def is_available(self):
        return True

    async def get_status(self):
        return AgentStatus.IDLE

    async def execute(self, task, workspace_path):
        raise AssertionError("the broker never calls `execute`")

    def build_invocation(self, task, workspace_path=None):
        return [sys.executable, "-c", "print('by a model')"], {}


ADAPTER_CLASSES = {"codex": _PrintingAdapter}


class AdapterRegistry:
    async def initialize(self):
        made = {name: adapter_class(config=None) for name, adapter_class in ADAPTER_CLASSES.items()}
        self._available = {name: adapter for name, adapter in made.items() if await adapter.is_available()}

    def get(self, agent_type):
        return self._available.get(agent_type)
