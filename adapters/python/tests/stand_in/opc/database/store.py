"""As in OpenOPC, each save commits by itself, and the hooks run after the commit, in the saving process only."""

import pickle
import sqlite3
from pathlib import Path

from opc.layer2_organization.phase import on_phase_transition, validate_transition


class OPCStore:
    def __init__(self, db_path):
        self.db_path = str(db_path)
        self.project_id = Path(db_path).parent.name
        self._db = None

    @property
    def is_ready(self):
        return self._db is not None

    async def initialize(self):
        Path(self.db_path).parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(self.db_path, isolation_level=None, timeout=30)
        self._db.execute("PRAGMA synchronous = OFF")
        self._db.execute("CREATE TABLE IF NOT EXISTS records (kind, id, value, PRIMARY KEY (kind, id))")

    async def close(self):
        self._db.close()
        self._db = None

    async def get_task(self, task_id):
        return self.read("task", task_id)

    async def save_task(self, task):
        self.write("task", task.id, task)

    async def get_runtime_task_for_work_item(self, work_item_id):
        return self.read("task", self.read("link", work_item_id))

    async def get_delegation_work_item(self, work_item_id):
        return self.read("item", work_item_id)

    async def update_delegation_work_item(
        self, work_item_id, *, phase, deliverable_summary=None, blocked_reason=None, metadata_updates=None
    ):
        if (item := self.read("item", work_item_id)) is None:
            return None
        previous = item.phase
        validate_transition(previous, phase)
        item.phase = phase
        item.deliverable_summary = deliverable_summary or item.deliverable_summary
        item.blocked_reason = blocked_reason or item.blocked_reason
        item.metadata |= metadata_updates or {}
        self.write("item", work_item_id, item)
        await on_phase_transition(previous, phase, item, store=self)
        return item

    # The rest is the stand-in's own storage, which the tests also use.

    def read(self, kind, key):
        rows = self._db.execute("SELECT value FROM records WHERE kind = ? AND id = ?", (kind, key)).fetchall()
        return pickle.loads(rows[0][0]) if rows else None

    def write(self, kind, key, value):
        self._db.execute("REPLACE INTO records VALUES (?, ?, ?)", (kind, key, pickle.dumps(value)))
