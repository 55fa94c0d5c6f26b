"""Enough of W&B's server for its real client and agent, to be served on the loopback address."""

import json
import os
import re
from http.server import BaseHTTPRequestHandler
from itertools import product

import yaml

PROJECT = {"id": "1", "name": "rankwise", "entity": {"id": "1", "name": "team"}}


def logged_in(url):
    environment = {**os.environ, "WANDB_BASE_URL": url, "WANDB_API_KEY": "0" * 40}
    environment.pop("WANDB_SERVICE", None)  # this process's own W&B helper
    return environment


def stand_in(status, bodies, answers=lambda path, body: {}):
    """A handler that opens runs and takes their history. `answers` adds to each reply's data."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(body := self.rfile.read(int(self.headers.get("Content-Length", 0))))
            bucket = {"id": "1", "name": "run", "displayName": "run", "project": PROJECT}
            artifact = {"id": "1", "state": "COMMITTED", "artifactSequence": {}}
            data = {
                "upsertBucket": {"bucket": bucket, "inserted": True},
                "createRunFiles": {"files": []},
                "createArtifact": {"artifact": artifact},
            }
            answer = json.dumps({"data": data | answers(self.path, body)})
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(answer.encode())

        def log_message(self, *_):
            pass

    return Handler


class SweepServer:
    """Hands out a grid's runs as r0, r1, ..., and keeps what it is told of each in `runs`."""

    def __init__(self, should_stop=lambda run: False):
        self.runs, self.waiting, self.config, self.should_stop = {}, [], "", should_stop
        self.handler = stand_in(200, [], self.answer)

    def answer(self, path, body):
        request = json.loads(body)
        if streamed := re.fullmatch("/files/.+/(.+)/file_stream", path):
            run = self.runs.setdefault(streamed[1], {})
            for text in request.get("files", {}).get("wandb-summary.json", {}).get("content", ()):
                run["summary"] = json.loads(text)
            if request.get("complete"):
                run["exit"] = request.get("exitcode", 0)
            return {}
        query, given = request.get("query", ""), request.get("variables") or {}
        if "upsertBucket" in query and given.get("name"):
            run = self.runs.setdefault(given["name"], {})
            run |= {key: value for key, value in given.items() if value is not None}
            project = PROJECT | {"name": given.get("project")}
            bucket = {"id": given["name"], "name": given["name"], "project": project}
            return {"upsertBucket": {"bucket": bucket, "inserted": True}}
        if "upsertSweep" in query:
            self.plan(given["config"])
            sweep = {"name": "grid", "project": PROJECT}
            return {"upsertSweep": {"sweep": sweep, "configValidationWarnings": []}}
        if "agentHeartbeat" in query:
            commands = self.commands(json.loads(given["runState"]))
            return {"agentHeartbeat": {"agent": {"id": "1"}, "commands": json.dumps(commands)}}
        if "SweepWithRuns" in query:
            return {"project": {"sweep": {"config": self.config, "runs": {"edges": []}}}}
        viewer = {"id": "1", "entity": "team", "username": "team", "teams": {"edges": []}}
        return {"createAgent": {"agent": {"id": "1"}}, "viewer": viewer}

    def plan(self, config):
        self.config, parameters = config, yaml.safe_load(config)["parameters"]
        grid = product(*(each["values"] for each in parameters.values()))
        for number, values in enumerate(grid):
            args = {key: {"value": value} for key, value in zip(parameters, values, strict=True)}
            self.waiting.append(
                {"type": "run", "run_id": f"r{number}", "program": "", "args": args}
            )

    def commands(self, running):
        if running:
            return [{"type": "stop", "run_id": run} for run in running if self.should_stop(run)]
        return [self.waiting.pop(0)] if self.waiting else [{"type": "exit"}]
