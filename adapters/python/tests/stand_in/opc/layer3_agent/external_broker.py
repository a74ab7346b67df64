from opc.core.models import TaskResult, TaskStatus


class ExternalAgentBroker:
    def __init__(self, store, approval_engine):
        self.store = store
        self.approval_engine = approval_engine

    async def run(self, adapter, task, workspace_path, on_progress=None, prepared_task=None):
        launch_task = prepared_task or task
        cmd, metadata = adapter.build_invocation(launch_task, workspace_path=workspace_path)
        allowed, _ = await self.approval_engine.authorize_external_action(task=task)
        if not allowed:
            return TaskResult(TaskStatus.FAILED, "the policy forbids it")
        result = await self._run_monitored_process(
            adapter=adapter, task=task, launch_task=launch_task, workspace_path=workspace_path, cmd=cmd
        )
        result.artifacts = metadata | result.artifacts
        return result

    async def _run_monitored_process(self, adapter, task, launch_task, workspace_path, cmd):
        child = await adapter.start_process(cmd, workspace_path, task=launch_task)
        output, _ = await child.communicate()
        return TaskResult(TaskStatus.DONE if child.returncode == 0 else TaskStatus.FAILED, output.decode().strip())
