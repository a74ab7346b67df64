import asyncio
from abc import ABC, abstractmethod


class ExternalAgentAdapter(ABC):
    agent_type = ""

    def __init__(self, config=None):
        self.config = config

    @abstractmethod
    async def is_available(self): ...

    @abstractmethod
    async def get_status(self): ...

    @abstractmethod
    async def execute(self, task, workspace_path): ...

    @abstractmethod
    def build_invocation(self, task, workspace_path=None): ...

    async def start_process(self, cmd, workspace_path, extra_env=None, task=None, launch_metadata=None):
        return await asyncio.create_subprocess_exec(*cmd, cwd=workspace_path, stdout=asyncio.subprocess.PIPE)
