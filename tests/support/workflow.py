"""Plays the steps of the real action.yml after its install, with a folder for the artifacts."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import yaml

from perfgate.github.artifacts import artifact_name
from perfgate.model.result import write_result

ACTION = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_text())


def evaluate(text, values):
    """The few forms of expression that action.yml uses are Python's too, once respelled."""

    def value(match):
        code = re.sub(
            r"\b(inputs|steps|github|strategy)\.[\w.-]+", lambda name: repr(values.get(name[0], "")), match[1]
        )
        code = re.sub(r"!(?!=)", " not ", code.replace("&&", " and ").replace("||", " or "))
        return str(eval(code, {"always": lambda: True, "cancelled": lambda: False, "format": str.format}))

    return re.sub(r"\$\{\{(.*?)\}\}", value, str(text))


def pull_request(project):
    """GitHub's test merge of `feature` into main, which has moved on since the event's base."""
    project.git("checkout", "-qb", "feature")
    stale_base = project.git("rev-parse", "main")
    head = project.commit()
    project.git("checkout", "-q", "--recurse-submodules", "main")
    project.write({"notes.txt": ""}).commit()
    project.git("checkout", "-qb", "merge")
    project.git("merge", "-q", "--no-ff", "-m", "merge", "feature")
    return {"pull_request": {"number": 7, "head": {"sha": head}, "base": {"sha": stale_base, "ref": "main"}}}


class Workflow:
    def __init__(self, folder, github, env=None, payload=None, event="pull_request"):
        self.folder, self.artifacts = folder, folder / "artifacts"
        self.artifacts.mkdir()
        self.may_read_actions = True
        (folder / "event.json").write_text(json.dumps(payload or {"number": 7}))
        self.variables = github.environment(
            EVENT_NAME=event, EVENT_PATH=str(folder / "event.json"), SERVER_URL=github.url, RUN_ATTEMPT="1"
        )
        self.env = env or {name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")}

    def upload(self, result, key="default"):
        name = artifact_name(key, result)
        write_result(result, self.artifacts / name / f"{name}.json")
        return self.artifacts / name / f"{name}.json"

    def job(self, checkout, pages=True, **inputs):
        home = Path(tempfile.mkdtemp(prefix="perfgate.", dir=self.folder))
        (home / "venv").symlink_to(sys.prefix)
        env = self.env | self.variables | {"GITHUB_OUTPUT": str(home / "out"), "GITHUB_STEP_SUMMARY": str(home / "md")}
        values = {"github.token": env.pop("GITHUB_TOKEN"), "steps.install.outputs.home": str(home)}
        values["github.run_attempt"] = env["GITHUB_RUN_ATTEMPT"]
        values |= {f"inputs.{name}": evaluate(spec["default"], values) for name, spec in ACTION["inputs"].items()}
        values |= {f"inputs.{name}": value for name, value in {"python": sys.executable, **inputs}.items()}
        job = SimpleNamespace(status=0, log="")
        for step in ACTION["runs"]["steps"][1:]:
            condition = "${{" + step["if"].strip("${} ") + "}}"
            skipped = (job.status and not re.search("always|cancelled", condition)) or (
                step.get("id") == "page" and not pages
            )
            if skipped or evaluate(condition, values) == "False":
                continue
            given = {name: evaluate(text, values) for name, text in (step.get("env") or step["with"]).items()}
            (home / "out").write_text("")
            succeeded = True
            if "run" in step:
                done = subprocess.run(
                    ["bash", "-e", "-c", step["run"]], cwd=checkout, env=env | given, capture_output=True
                )
                job.status, job.log = done.returncode, job.log + (done.stdout + done.stderr).decode()
            else:
                succeeded = self._transfer(given, home / "out")
            for name, _, value in (line.partition("=") for line in (home / "out").read_text().splitlines()):
                values[f"steps.{step.get('id')}.outputs.{name}"] = value
            values[f"steps.{step.get('id')}.outcome"] = "success" if succeeded else "failure"
        print(job.log)
        job.outputs = {name: evaluate(spec["value"], values) for name, spec in ACTION["outputs"].items()}
        job.summary = (home / "md").read_text() if (home / "md").exists() else ""
        return job

    def _transfer(self, given, outputs):
        """An earlier attempt's artifacts are given only to a token, which must have the permission."""
        if "pattern" in given:
            if given.get("github-token") and not self.may_read_actions:
                return False
            attempt = self.variables["GITHUB_RUN_ATTEMPT"]
            for artifact in self.artifacts.glob(given["pattern"]):
                if given.get("github-token") or attempt == "1" or f"--attempt-{attempt}--" in artifact.name:
                    shutil.copytree(artifact, Path(given["path"], artifact.name))
        else:
            (self.artifacts / given["name"]).mkdir()
            shutil.copy(given["path"], self.artifacts / given["name"])
            outputs.write_text(f"artifact-url=https://artifacts.example/{given['name']}")
        return True
