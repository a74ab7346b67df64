"""What an ended task of the engine means, in the shape that the Shadow Adapter gave the host."""

import hashlib
import re
from pathlib import Path
from typing import Any, Literal

from . import _settings
from ._client import Client, ShadowTask
from ._errors import EngineError
from ._files import write_whole


def outcome(shadow: ShadowTask) -> Literal["done", "failed", "cancelled"]:
    if shadow["status"] == "cancelled":
        return "cancelled"
    # An imported task says `submitted` or `failed` if the work was done but never reached the host.
    is_stranded = shadow["status"] in ("submitted", "failed") and shadow["submitted_at"]
    is_rejected = str(shadow["extra_metadata"].get("failure_reason")).startswith("rejected")
    return "done" if shadow["status"] == "resumed" or (is_stranded and not is_rejected) else "failed"


def fetch(client: Client, shadow: ShadowTask) -> dict[str, Any]:
    """Blocks until the attachments are on disk."""
    status = outcome(shadow)
    is_done = status == "done"
    if is_done:
        text = shadow["deliverable_text"] or "The work was submitted without any text."
    elif status == "failed":
        text = f"The shadow task failed: {shadow['extra_metadata'].get('failure_reason', 'no reason was given')}"
    else:
        text = "The shadow task was cancelled."
    return {
        "status": status,
        "content": text,
        "summary": text,
        "artifacts": {
            "shadow_task_id": shadow["id"],
            "deliverable_files": shadow["deliverable_files"] if is_done else [],
            "attachments": _save_attachments(client, shadow) if is_done else [],
            "contractor_id": shadow["assigned_contractor_id"],
            "submitted_at": shadow["submitted_at"],
            "source": "human_shadow_adapter",
        },
        "submitted_by_human": is_done,
        "contractor_username": shadow["assigned_contractor_id"],
        "cost": 0.0,
        "token_usage": {},
    }


def _save_attachments(client: Client, shadow: ShadowTask) -> list[dict[str, str]]:
    folder = _settings.upload_folder() / _file_name(shadow["id"])
    saved = []
    for artifact in shadow["artifacts"]:
        content = client.download(artifact)
        if hashlib.sha256(content).hexdigest() != artifact["sha256_hash"]:
            raise EngineError(f"{artifact['original_filename']!r} arrived damaged")
        path = folder / _file_name(artifact["storage_path"])
        write_whole(path, content)
        saved.append({"name": artifact["original_filename"], "path": str(path), "sha256": artifact["sha256_hash"]})
    return saved


def _file_name(path: str) -> str:
    """One component, which stays inside its folder whatever the server sends."""
    return re.sub(r"[^\w.-]", "_", Path(path.replace("\\", "/")).name).lstrip(".") or "_"
