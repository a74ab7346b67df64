from opc.core.models import Phase, TaskStatus

# For each phase: its task's status, and where it may go besides `failed` and `cancelled`.
_PHASES = {
    "ready": ("pending", "running"),
    "ready_for_rework": ("pending", "running"),
    "running": ("running", "paused awaiting_manager_review awaiting_human approved ready"),
    "paused": ("blocked", "running ready"),
    "awaiting_manager_review": ("awaiting_manager_review", "approved ready_for_rework awaiting_human ready"),
    "awaiting_human": ("awaiting_human", "approved ready_for_rework ready"),
    "approved": ("done", None),
    "failed": ("failed", None),
    "cancelled": ("cancelled", None),
}
_hooks = []


class InvalidPhaseTransition(ValueError):
    pass


def validate_transition(previous: Phase, target: Phase):
    exits = _PHASES[previous.value][1]
    if previous != target and (exits is None or target.value not in [*exits.split(), "failed", "cancelled"]):
        raise InvalidPhaseTransition(f"{previous.value} cannot become {target.value}")


def task_status_for_phase(phase):
    return TaskStatus(_PHASES[phase.value][0])


def register_phase_transition_hook(hook):
    _hooks.append(hook)


async def on_phase_transition(previous, target, item, *, store):
    for hook in _hooks:
        await hook(previous, target, item, store=store)
