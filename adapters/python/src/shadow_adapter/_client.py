"""The routes of the engine that the adapter uses. Every call blocks."""

import ipaddress
import json
import socket
from http import HTTPStatus
from http.client import HTTPException
from typing import Any, TypedDict, cast
from urllib.error import HTTPError
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from ._errors import Refused, Unreachable

_PAGE_SIZE = 100
_TIMEOUT_SECONDS = 30


class Artifact(TypedDict):
    id: str
    original_filename: str
    storage_path: str
    sha256_hash: str


class ShadowTask(TypedDict):
    id: str
    opc_task_id: str
    opc_work_item_id: str
    opc_metadata: dict[str, Any]
    extra_metadata: dict[str, Any]
    status: str
    assigned_contractor_id: str | None
    deliverable_text: str | None
    deliverable_files: list[str]
    artifacts: list[Artifact]
    parked_at: str
    submitted_at: str | None


def is_loopback(url: str) -> bool:
    host = (urlsplit(url).hostname or "").rstrip(".")
    if host == "localhost" or host.endswith(".localhost"):
        return True
    try:
        # `inet_aton` knows the short forms, such as 127.1.
        address = ipaddress.ip_address(host if ":" in host else socket.inet_aton(host))
    except (OSError, ValueError):
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


class _NoRedirects(HTTPRedirectHandler):
    """urllib would carry the token to wherever a redirect points."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Client:
    def __init__(self, url: str, token: str = "", *, is_local: bool) -> None:
        self._url = url.rstrip("/")
        self._token = token
        self._opener = build_opener(ProxyHandler({} if is_local else None), _NoRedirects)

    def is_up(self) -> bool:
        try:
            self._send("GET", "/health")
        except Unreachable:
            return False
        return True

    def is_registration_open(self) -> bool:
        """An empty name makes no account, and only a closed server refuses it as forbidden."""
        try:
            self._send("POST", "/auth/register", {"username": "", "password": ""})
        except Refused as refusal:
            return refusal.status != HTTPStatus.FORBIDDEN
        return True

    def create(self, task: dict[str, object]) -> ShadowTask:
        return cast(ShadowTask, json.loads(self._send("POST", "/tasks", task)))

    def deliveries(self, project: str | None) -> list[ShadowTask]:
        return self._all_pages("/deliveries", {"project": project} if project else {})

    def open_tasks(self) -> list[ShadowTask]:
        return [task for status in ("pending", "claimed") for task in self._all_pages("/tasks", {"status": status})]

    def acknowledge(self, task: ShadowTask) -> None:
        self._send("POST", f"/tasks/{quote(task['id'], safe='')}/acknowledge")

    def cancel(self, task: ShadowTask, reason: str) -> None:
        self._send("POST", f"/tasks/{quote(task['id'], safe='')}/cancel", {"reason": reason})

    def download(self, artifact: Artifact) -> bytes:
        return self._send("GET", f"/artifacts/{quote(artifact['id'], safe='')}/download")

    def _all_pages(self, path: str, query: dict[str, str]) -> list[ShadowTask]:
        tasks: list[ShadowTask] = []
        while True:
            asked = urlencode({**query, "limit": _PAGE_SIZE, "offset": len(tasks)})
            page = json.loads(self._send("GET", f"{path}?{asked}"))
            tasks += page
            if len(page) < _PAGE_SIZE:
                return tasks

    def _send(self, method: str, path: str, body: object = None) -> bytes:
        request = Request(f"{self._url}/api/v1{path}", method=method)
        if self._token:
            request.add_header("Authorization", f"Bearer {self._token}")
        if body is not None:
            request.data = json.dumps(body, ensure_ascii=False, allow_nan=False).encode(errors="replace")
            request.add_header("Content-Type", "application/json")
        try:
            try:
                with self._opener.open(request, timeout=_TIMEOUT_SECONDS) as reply:
                    return cast(bytes, reply.read())
            except HTTPError as error:
                with error:
                    detail = error.read(1000).decode(errors="replace")
                raise Refused(error.code, f"{self._url} answered {method} {path} with {error.code}: {detail}") from None
        except (OSError, HTTPException) as error:
            raise Unreachable(f"cannot reach the engine at {self._url}: {error}") from error
