"""A stand-in for W&B's server, on loopback: as much as the real client needs, and a memory of what it sent."""

import gzip
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ENTITY = "team"
PROJECT = {"id": "project", "internalId": "project", "artifact": None, "entity": {"id": "entity", "name": ENTITY}}


@dataclass
class Run:
    id: str
    fields: dict = field(default_factory=dict)
    rows: dict = field(default_factory=dict)
    """By W&B's step: `wandb sync` sends a half-delivered run again from its start, with the same steps."""
    summary: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    exit_code: int | None = None

    @property
    def history(self):
        return [row for _, row in sorted(self.rows.items())]

    @property
    def config(self):
        return {key: entry["value"] for key, entry in json.loads(self.fields["config"]).items()}

    def updates(self, key):
        return [row["update"] for row in self.history if key in row]

    def table(self, key):
        table = json.loads(self.files[self.summary[key]["path"]])
        return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]

    def bucket(self):
        return {
            "id": f"storage:{self.id}",
            "name": self.id,
            "displayName": self.fields.get("displayName"),
            "config": self.fields.get("config", "{}"),
            "tags": self.fields.get("tags", []),
            "project": PROJECT | {"name": self.fields["project"]},
            "summaryMetrics": json.dumps(self.summary),
            "historyLineCount": len(self.history),
            "historyTail": json.dumps([json.dumps(row) for row in self.history[-1:]]),
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
            "wandbConfig": '{"t": 1}',
        }


class Server(ThreadingHTTPServer):
    """Set `failure` to an HTTP status for every request, `stream_failure` for run data alone, or `hangs`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.views, self.requests = {}, [], []
        self.deleted = set()
        self.stops_first_run = False
        self.failure = self.stream_failure = None
        self.hangs, self.closing = False, threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A client that gives up closes its connection."""

    def of_type(self, job_type):
        return [run for run in self.runs.values() if run.fields.get("jobType") == job_type]

    def is_stopped(self, run_id):
        return self.stops_first_run and run_id == next(iter(self.runs))

    def delete(self, run_id):
        del self.runs[run_id]
        self.deleted.add(run_id)

    def answer(self, path, body):
        if self.hangs:
            self.closing.wait()
        if self.failure:
            return self.failure, {"errors": [{"message": "refused"}]}
        if path.endswith("/graphql"):
            request = json.loads(body)
            return self.graphql(request["query"], request.get("variables") or {})
        if path.endswith("/file_stream"):
            return self.stream(self.runs[path.split("/")[-2]], json.loads(body))
        if path.startswith("/upload/"):
            run_id, name = path.split("/", 3)[2:]
            self.runs[run_id].files[name] = body
        return 200, {}

    def stream(self, run, request):
        if self.stream_failure:
            return self.stream_failure, {}
        lines = {name: chunk["content"] for name, chunk in request.get("files", {}).items()}
        run.rows |= {row["_step"]: row for row in map(json.loads, lines.get("wandb-history.jsonl", []))}
        for line in lines.get("wandb-summary.json", []):
            run.summary = json.loads(line)
        if request.get("complete"):
            run.exit_code = request.get("exitcode", 0)
        return 200, {"limits": {}, "stopped": self.is_stopped(run.id)}

    def graphql(self, query, given):
        operation = re.search(r"(?:query|mutation)\s*(\w*)", query)[1]
        if operation == "UpsertBucket":
            run_id = given.get("name") or given["id"].removeprefix("storage:")
            if run_id in self.deleted:
                return 409, {"errors": [{"message": f"run {run_id} was previously created and deleted"}]}
            is_new = run_id not in self.runs
            run = self.runs.setdefault(run_id, Run(run_id))
            run.fields |= {key: value for key, value in given.items() if value}  # an empty list clears nothing
            data = {"upsertBucket": {"bucket": run.bucket(), "inserted": is_new}}
        elif operation == "RunResumeStatus":
            run = self.runs.get(given["name"])
            data = {"model": PROJECT | {"name": given["project"], "bucket": run and run.bucket()}}
        elif operation == "RunStoppedStatus":
            data = {"project": {"run": {"stopped": self.is_stopped(given["runId"])}}}
        elif operation == "CreateRunFiles":
            files = [{"name": name, "uploadUrl": f"{self.url}/upload/{given['run']}/{name}"} for name in given["files"]]
            data = {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}
        elif operation == "CreateArtifact":  # as if the server had it already
            data = {"createArtifact": {"artifact": {"id": "artifact", "state": "COMMITTED", "artifactSequence": {}}}}
        elif "upsertView" in query:
            self.views.append(given)
            view = {"id": "view", "name": given["name"], "updatedAt": "2026-01-01T00:00:00"}
            data = {"upsertView": {"view": view, "inserted": True}}
        else:
            viewer = {"id": "user", "entity": ENTITY, "username": "user", "flags": "{}", "teams": {"edges": []}}
            data = {"viewer": viewer, "serverInfo": {"features": []}, "project": PROJECT}
        return 200, {"data": data}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        self.server.requests.append(body)
        status, answer = self.server.answer(self.path, body)
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST

    def log_message(self, *_):
        pass
