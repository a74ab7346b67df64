from opc.layer2_organization.phase import task_status_for_phase


async def sync_task_status_hook(previous, target, item, *, store):
    if task := await store.get_runtime_task_for_work_item(item.work_item_id):
        task.status = task_status_for_phase(target)
        await store.save_task(task)
