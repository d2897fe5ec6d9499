"""Enough of the Hugging Face Hub, on a loopback port, for its real client."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants, hf_api

REPO = r"(?P<repo>[^/]+/[^/]+)"
# Method, path, and the method of HubDouble that answers with (body, headers).
ROUTES = [
    ("GET", rf"/api/(?:datasets|models)/{REPO}(?:/revision/(?P<revision>.+))?", "describe"),
    ("GET", rf"/api/(?:datasets|models)/{REPO}/tree/(?P<revision>[^/]+)", "list_files"),
    ("GET|HEAD", rf"(?:/datasets)?/{REPO}/resolve/(?P<revision>[^/]+)/(?P<name>.+)", "download"),
]


class RefusalError(Exception):
    """Its arguments are the HTTP status and the Hub's error code."""


class HubDouble(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.refs, self.requests = {}, {}, []
        self.refusals = {}
        """A status and an error code for each path that ends in the key."""

    def commit(self, repo, files, ref="main"):
        """`files` are the bytes under each name, and replace all that were there."""
        commit = hashlib.sha1(f"{repo} {len(self.commits)}".encode()).hexdigest()
        self.commits[commit] = files
        self.refs.setdefault(repo, {}).update({ref: commit, commit: commit})
        return commit

    def stop(self):
        self.shutdown()
        self.server_close()

    def describe(self, request, repo, revision):
        return {"id": repo, "sha": self._resolve(repo, revision)}, {}

    def list_files(self, request, repo, revision):
        files = self.commits[self._resolve(repo, revision)].items()
        return [{"type": "file", "path": name, "size": len(data), "oid": _oid(data)} for name, data in files], {}

    def download(self, request, repo, revision, name):
        if (data := self.commits[commit := self._resolve(repo, revision)].get(name)) is None:
            raise RefusalError(404, "EntryNotFound")
        return data, {"X-Repo-Commit": commit, "ETag": f'"{_oid(data)}"'}

    def answer(self, request):
        self.requests.append(path := unquote(urlsplit(request.path).path))
        if refusal := next((why for ending, why in self.refusals.items() if path.endswith(ending)), None):
            raise RefusalError(*refusal)
        for methods, pattern, name in ROUTES:
            if re.fullmatch(methods, request.command) and (found := re.fullmatch(pattern, path)):
                return getattr(self, name)(request, **found.groupdict())
        raise RefusalError(404, "")

    def _resolve(self, repo, revision):
        if repo not in self.refs:
            raise RefusalError(401, "RepoNotFound")  # the Hub does not tell a stranger which private ones exist
        if (revision or "main") not in self.refs[repo]:
            raise RefusalError(404, "RevisionNotFound")
        return self.refs[repo][revision or "main"]


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        try:
            status, (body, headers) = 200, self.server.answer(self)
        except RefusalError as refusal:
            status, body, headers = refusal.args[0], {"error": refusal.args[1]}, {"X-Error-Code": refusal.args[1]}
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def log_message(self, *_):
        pass


def _oid(data):
    return hashlib.sha1(data).hexdigest()


@contextmanager
def serving(home, monkeypatch):
    """A double that is the only Hub for this process and its children, with no token and an empty cache."""
    hub = HubDouble()
    threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
    settings = {"HF_HUB_CACHE": str(home / "hub"), "HF_HUB_OFFLINE": False}
    settings |= {f"HF_HUB_DISABLE_{what}": True for what in ("XET", "TELEMETRY", "IMPLICIT_TOKEN")}
    for name, value in (settings | {"HF_ENDPOINT": hub.url, "HF_HOME": home, "no_proxy": "127.0.0.1"}).items():
        monkeypatch.setenv(name, str(value))
    # The client read the environment when it was imported.
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
    for name, value in (settings | {"ENDPOINT": hub.url, "HUGGINGFACE_CO_URL_TEMPLATE": template}).items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(hf_api.api, "endpoint", hub.url)
    try:
        yield hub
    finally:
        hub.stop()
