"""The part of the Hub's HTTP API that publishing and downloading use, in memory, on loopback.

Routes and fields are those that huggingface_hub sends and reads. Weights travel by Git LFS.
"""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import yaml

OWNER, TOKEN, READ_TOKEN = "acme", "hf_stand_in_write", "hf_stand_in_read"
DROP = "drop"

_REPO = r"([\w.-]+/[\w.-]+)"
_ROUTES = (
    ("POST", "/api/repos/create", "create"),
    ("POST", "/api/validate-yaml", "validate"),
    ("POST", f"/api/models/{_REPO}/preupload/main", "preupload"),
    ("POST", rf"/{_REPO}\.git/info/lfs/objects/batch", "batch"),
    ("PUT", r"/lfs/(\w+)", "upload"),
    ("POST", f"/api/models/{_REPO}/commit/main", "commit"),
    ("PUT", f"/api/models/{_REPO}/settings", "settings"),
    ("GET", f"/api/models/{_REPO}/refs", "refs"),
    ("GET", rf"/api/models/{_REPO}/commits/(\w+)", "history"),
    ("GET", f"/api/(?:models|datasets)/{_REPO}(?:/revision/(.+))?", "info"),
    ("GET", rf"/api/(?:models|datasets)/{_REPO}/tree/(\w+)(/.+)?", "tree"),
    ("POST", rf"/api/datasets/{_REPO}/paths-info/(\w+)", "paths"),
    ("HEAD", rf"(?:/datasets)?/{_REPO}/resolve/(\w+)/(.+)", "file"),
    ("GET", rf"(?:/datasets)?/{_REPO}/resolve/(\w+)/(.+)", "file"),
)


@dataclass
class Repository:
    private: bool
    commits: dict = field(default_factory=dict)

    @property
    def head(self):
        return next(reversed(self.commits))

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, files):
        sha = _sha1(repr((len(self.commits), files)).encode())
        self.commits[sha] = (self.files if self.commits else {}) | files
        return sha


class Refusal(Exception):
    """A status, a message and, for some, the code by which the client picks an error class."""


class StandInHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.large_files = {}, {}
        self.requests = []
        """The path and body of every request."""
        self._faults = {}

    def add(self, repo_id, files=None, private=False):
        repository = self.repositories[repo_id] = Repository(private)
        repository.commit({".gitattributes": b"*.safetensors filter=lfs"} | (files or {}))
        return repository

    def fail(self, route, fault, times=1000):
        """Answer `route` with the status `fault`, or cut the connection for `DROP`."""
        self._faults[route] = iter([fault] * times)

    def next_fault(self, route):
        return next(self._faults.get(route, iter(())), None)


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        path = unquote(urlsplit(self.path).path)
        route, arguments = _route(self.command, path)
        fault = self.server.next_fault(route)
        length = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(length // 2 if fault == DROP else length)
        self.server.requests.append((path, self.body))
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if fault == DROP:
            return
        try:
            if fault or not route:
                raise Refusal(fault or 404, "Refused")
            getattr(self, route)(*arguments)
        except Refusal as refusal:
            status, message, *code = refusal.args
            headers = {"X-Error-Message": message} | ({"X-Error-Code": code[0]} if code else {})
            self.send({"error": message}, status, headers)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def log_message(self, *_):
        pass

    def send(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def readable(self, repo_id):
        repository = self.server.repositories.get(repo_id)
        known = self.token in (TOKEN, READ_TOKEN)
        if repository is None or (repository.private and not known):
            # A stranger cannot tell a private repository from none.
            raise Refusal(404, "Not found", "RepoNotFound") if known else Refusal(401, "Log in")
        return repository

    def check_rights(self, owner):
        if self.token not in (TOKEN, READ_TOKEN):
            raise Refusal(401, "Invalid credentials in Authorization header")
        if self.token != TOKEN or owner != OWNER:
            raise Refusal(403, "No right to write here")

    def writable(self, repo_id):
        self.check_rights(repo_id.partition("/")[0])
        return self.readable(repo_id)

    def commit_at(self, repo_id, revision):
        repository = self.readable(repo_id)
        sha = repository.head if revision in (None, "main") else revision
        if sha not in repository.commits:
            raise Refusal(404, "No such revision", "RevisionNotFound")
        return sha, repository.commits[sha]

    def create(self):
        request = json.loads(self.body)
        self.check_rights(request["organization"])
        repo_id = f"{request['organization']}/{request['name']}"
        exists = repo_id in self.server.repositories
        if not exists:
            self.server.add(repo_id, private=request.get("visibility") == "private")
        self.send({"url": f"{self.server.url}/{repo_id}"}, 409 if exists else 200)

    def validate(self):
        header = re.match(r"---\n(.*?)\n---\n", json.loads(self.body)["content"], re.DOTALL)
        if header and isinstance(yaml.safe_load(header[1]), dict):
            self.send({})
        else:
            self.send({"errors": [{"message": "no metadata"}]}, 400)

    def preupload(self, repo_id):
        self.writable(repo_id)
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith(".safetensors") else "regular" for path in paths}
        files = [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in modes.items()]
        self.send({"files": files})

    def batch(self, repo_id):
        self.writable(repo_id)
        objects = json.loads(self.body)["objects"]
        for item in objects:
            if item["oid"] not in self.server.large_files:
                item["actions"] = {"upload": {"href": f"{self.server.url}/lfs/{item['oid']}"}}
        self.send({"transfer": "basic", "objects": objects})

    def upload(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            raise Refusal(400, "The content does not match its hash")
        self.server.large_files[oid] = self.body
        self.send({})

    def commit(self, repo_id):
        repository, files = self.writable(repo_id), {}
        for line in map(json.loads, self.body.splitlines()):
            value = line["value"]
            if line["key"] == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                files[value["path"]] = self.server.large_files[value["oid"]]
        sha = repository.commit(files)
        self.send({"commitOid": sha, "commitUrl": f"{self.server.url}/{repo_id}/commit/{sha}"})

    def settings(self, repo_id):
        self.writable(repo_id).private = json.loads(self.body)["visibility"] == "private"
        self.send({})

    def info(self, repo_id, revision):
        sha, files = self.commit_at(repo_id, revision)
        siblings = [{"rfilename": name} for name in files]
        private = self.readable(repo_id).private
        self.send({"id": repo_id, "sha": sha, "private": private, "siblings": siblings})

    def refs(self, repo_id):
        head = self.readable(repo_id).head
        main = {"name": "main", "ref": "refs/heads/main", "targetCommit": head}
        self.send({"branches": [main], "converts": [], "tags": [], "pullRequests": []})

    def history(self, repo_id, revision):
        shas = list(self.readable(repo_id).commits)
        earlier = shas[: shas.index(self.commit_at(repo_id, revision)[0]) + 1]
        blank = {"authors": [], "date": "2026-01-01T00:00:00.000Z", "title": "", "message": ""}
        self.send([{"id": sha, **blank} for sha in reversed(earlier)])

    def entries(self, repo_id, revision):
        files = self.commit_at(repo_id, revision)[1].items()
        return [{"type": "file", "path": p, "size": len(c), "oid": _sha1(c)} for p, c in files]

    def tree(self, repo_id, revision, folder):
        if folder:
            raise Refusal(404, "Repositories here are flat", "EntryNotFound")
        self.send(self.entries(repo_id, revision))

    def paths(self, repo_id, revision):
        wanted = parse_qs(self.body.decode())["paths"]
        self.send([entry for entry in self.entries(repo_id, revision) if entry["path"] in wanted])

    def file(self, repo_id, revision, name):
        sha, files = self.commit_at(repo_id, revision)
        if name not in files:
            raise Refusal(404, "No such file", "EntryNotFound")
        self.send(files[name], headers={"X-Repo-Commit": sha, "ETag": f'"{_sha1(files[name])}"'})


def _route(verb, path):
    for route_verb, pattern, name in _ROUTES:
        if verb == route_verb and (match := re.fullmatch(pattern, path)):
            return name, match.groups()
    return None, ()


def _sha1(content):
    return hashlib.sha1(content).hexdigest()
