"""Enough of the Hugging Face Hub, on a loopback port, for its real client."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants, hf_api

OWNER, TOKEN, READ_TOKEN = "someone", "hf_writes", "hf_reads"
LARGE = (".safetensors", ".parquet", ".mp4")
REPO = r"(?P<repo>[^/]+/[^/]+)"
API = rf"/api/(?P<kind>datasets|models)/{REPO}"
# Method, path, and the method of HubDouble that answers with (body, headers).
ROUTES = [
    ("POST", r"/api/repos/create", "create"),
    ("POST", r"/api/validate-yaml", "validate"),
    ("GET", rf"{API}/refs", "list_refs"),
    ("GET", rf"{API}(?:/revision/(?P<revision>.+))?", "describe"),
    ("GET", rf"{API}/tree/(?P<revision>[^/]+)", "list_files"),
    ("POST", rf"{API}/preupload/(?P<revision>.+)", "preupload"),
    ("POST", rf"{API}/commit/(?P<revision>.+)", "take_commit"),
    ("POST|DELETE", rf"{API}/tag/(?P<revision>.+)", "tag"),
    ("POST", rf"(?:/(?P<kind>datasets))?/{REPO}\.git/info/lfs/objects/batch", "lfs_batch"),
    ("PUT", r"/lfs/(?P<oid>\w+)", "lfs_put"),
    ("GET|HEAD", rf"(?:/(?P<kind>datasets))?/{REPO}/resolve/(?P<revision>[^/]+)/(?P<name>.+)", "download"),
]


class RefusalError(Exception):
    """Its arguments are the HTTP status and the Hub's error code."""


class HubDouble(ThreadingHTTPServer):
    """A dataset is known by its id, and a model by "models/" and its id."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.refs, self.large, self.private, self.requests = {}, {}, {}, set(), []
        self.refusals = {}
        """A status and an error code for each path that holds the key."""

    def commit(self, repo, files, ref="main"):
        """`files` are the bytes under each name, and replace all that were there."""
        commit = hashlib.sha1(f"{repo} {len(self.commits)}".encode()).hexdigest()
        self.commits[commit] = files
        self.refs.setdefault(repo, {}).update({ref: commit, commit: commit})
        return commit

    def files(self, repo, revision="main"):
        return self.commits[self._resolve(repo, revision)]

    def tags(self, repo):
        return {name: at for name, at in self.refs.get(repo, {}).items() if name not in ("main", at)}

    def stop(self):
        self.shutdown()
        self.server_close()

    def create(self, request):
        asked = json.loads(request.body)
        name = f"{asked['organization']}/{asked['name']}"
        repo = name if asked.get("type") == "dataset" else f"models/{name}"
        self._require_writer(request, repo)
        if repo in self.refs:
            raise RefusalError(409, "")
        self.commit(repo, {".gitattributes": b""})
        self.private |= {repo} if asked.get("visibility") == "private" else set()
        return {"url": f"{self.url}/{name}"}, {}

    def validate(self, request):
        return {"errors": [], "warnings": []}, {}

    def describe(self, request, repo, revision):
        return {"id": repo, "sha": self._resolve(repo, revision), "private": repo in self.private}, {}

    def list_refs(self, request, repo):
        # An annotated tag's hash is not its commit's.
        tags = [{"name": name, "ref": f"refs/tags/{name}", "targetCommit": "0" * 40} for name in self.tags(repo)]
        main = {"name": "main", "ref": "refs/heads/main", "targetCommit": self._resolve(repo, "main")}
        return {"branches": [main], "converts": [], "tags": tags}, {}

    def list_files(self, request, repo, revision):
        files = self.files(repo, revision).items()
        return [{"type": "file", "path": name, "size": len(data), "oid": _oid(name, data)} for name, data in files], {}

    def download(self, request, repo, revision, name):
        commit = {"X-Repo-Commit": self._resolve(repo, revision)}
        if (data := self.files(repo, revision).get(name)) is None:
            raise RefusalError(404, "EntryNotFound")
        return data, commit | {"ETag": f'"{_oid(name, data)}"'}

    def preupload(self, request, repo, revision):
        self._require_writer(request, repo)
        here = self.files(repo, revision)
        return {
            "files": [
                {
                    "path": name,
                    "uploadMode": "lfs" if name.endswith(LARGE) else "regular",
                    "shouldIgnore": name in here.get(".gitignore", b"").decode().split(),
                    "oid": _oid(name, here[name]) if name in here else None,
                }
                for name in (each["path"] for each in json.loads(request.body)["files"])
            ]
        }, {}

    def lfs_batch(self, request, repo):
        objects = json.loads(request.body)["objects"]
        for each in (each for each in objects if each["oid"] not in self.large):
            each["actions"] = {"upload": {"href": f"{self.url}/lfs/{each['oid']}"}}
        return {"transfer": "basic", "objects": objects}, {}

    def lfs_put(self, request, oid):
        assert hashlib.sha256(request.body).hexdigest() == oid
        self.large[oid] = request.body
        return b"", {}

    def take_commit(self, request, repo, revision):
        self._require_writer(request, repo)
        files, head = dict(self.files(repo, revision)), self._resolve(repo, revision)
        for kind, value in (json.loads(line).values() for line in request.body.splitlines()):
            if kind == "header" and value.get("parentCommit", head) != head:
                raise RefusalError(412, "")
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            if kind == "lfsFile":
                files[value["path"]] = self.large[value["oid"]]
            if kind == "deletedFile":
                del files[value["path"]]
        commit = self.commit(repo, files, revision)
        return {"commitOid": commit, "commitUrl": f"{self.url}/{repo.removeprefix('models/')}/commit/{commit}"}, {}

    def tag(self, request, repo, revision):
        self._require_writer(request, repo)
        commit = self._resolve(repo, revision)
        if request.command == "DELETE":
            del self.refs[repo][revision]
        elif (name := json.loads(request.body)["tag"]) in self.refs[repo]:
            raise RefusalError(409, "")
        else:
            self.refs[repo][name] = commit
        return {}, {}

    def answer(self, request):
        self.requests.append((request.command, path := unquote(urlsplit(request.path).path)))
        if refusal := next((why for part, why in self.refusals.items() if part in path), None):
            raise RefusalError(*refusal)
        for methods, pattern, name in ROUTES:
            if re.fullmatch(methods, request.command) and (found := re.fullmatch(pattern, path)):
                parts = found.groupdict()
                if "kind" in parts and parts.pop("kind") != "datasets":
                    parts["repo"] = f"models/{parts['repo']}"
                if parts.get("repo") in self.private and request.token not in (TOKEN, READ_TOKEN):
                    raise RefusalError(401, "RepoNotFound")
                return getattr(self, name)(request, **parts)
        raise RefusalError(404, "")

    def _require_writer(self, request, repo):
        if request.token != TOKEN or repo.split("/")[-2] != OWNER:
            raise RefusalError(403 if request.token in (TOKEN, READ_TOKEN) else 401, "")

    def _resolve(self, repo, revision):
        if repo not in self.refs:
            raise RefusalError(401, "RepoNotFound")  # the Hub does not tell a stranger which private ones exist
        if (revision or "main") not in self.refs[repo]:
            raise RefusalError(404, "RevisionNotFound")
        return self.refs[repo][revision or "main"]


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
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

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass


def _oid(name, data):
    """As git names a small file, and LFS a large one."""
    if name.endswith(LARGE):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


@contextmanager
def serving(home, monkeypatch):
    """A double that is the only Hub for this process and its children, with its own token and an empty cache."""
    hub = HubDouble()
    threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
    settings = {"HF_HUB_CACHE": str(home / "hub"), "HF_HUB_OFFLINE": False}
    settings |= {f"HF_HUB_DISABLE_{what}": True for what in ("XET", "TELEMETRY")}
    settings["HF_TOKEN_PATH"] = str(home / "token")
    for name, value in (
        settings | {"HF_ENDPOINT": hub.url, "HF_HOME": home, "HF_TOKEN": TOKEN, "no_proxy": "127.0.0.1"}
    ).items():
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
