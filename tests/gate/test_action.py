"""The steps of the real action.yml after its install, run as the runner would, from a depth-1 checkout."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from perfgate.errors import PerfgateError
from perfgate.github.event import Event, find_base
from perfgate.measure.git import Repository

ACTION = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_text())


def pull_request(project):
    """GitHub's test merge of `feature` into main, which has moved on since the event's base."""
    project.git("checkout", "-qb", "feature")
    stale_base = project.git("rev-parse", "main")
    head = project.commit()
    project.git("checkout", "-q", "main")
    project.write({"notes.txt": ""}).commit()
    project.git("checkout", "-qb", "merge")
    project.git("merge", "-q", "--no-ff", "-m", "merge", "feature")
    return {"pull_request": {"number": 7, "head": {"sha": head}, "base": {"sha": stale_base, "ref": "main"}}}


def checkout(project, branch):
    folder = project.root.with_name(f"checkout of {branch}")
    project.git("config", "uploadpack.allowAnySHA1InWant", "true")
    project.git("clone", "-q", "--depth=1", "--branch", branch, project.root.as_uri(), str(folder))
    return folder


def run_action(project, github, payload, **inputs):
    home = project.root.with_name("home")
    home.mkdir()
    (home / "venv").symlink_to(sys.prefix)
    (home / "event.json").write_text(json.dumps(payload))
    variables = github.environment(
        EVENT_NAME="pull_request", EVENT_PATH=home / "event.json", OUTPUT=home / "output", STEP_SUMMARY=home / "summary"
    )
    values = {f"inputs.{name}": spec["default"] for name, spec in ACTION["inputs"].items()}
    values |= {
        "inputs.python": sys.executable,
        "inputs.github-token": variables.pop("GITHUB_TOKEN"),
        "steps.install.outputs.home": home,
    }
    values |= {f"inputs.{name}": value for name, value in inputs.items()}
    folder = checkout(project, "merge")
    for step in ACTION["runs"]["steps"][1:]:
        env = {name: values[re.fullmatch(r"\$\{\{ (.*) \}\}", value)[1]] for name, value in step["env"].items()}
        status = subprocess.run(
            ["bash", "-e", "-c", step["run"]], cwd=folder, env=project.env | variables | env
        ).returncode
        if status:
            break
    return (
        status,
        dict(line.split("=", 1) for line in (home / "output").read_text().splitlines()),
        (home / "summary").read_text(),
    )


def test_no_input_is_required_and_none_is_pasted_into_a_script():
    assert all("default" in spec for spec in ACTION["inputs"].values())
    assert not any("${{" in step["run"] for step in ACTION["runs"]["steps"])
    assert [step["name"] for step in ACTION["runs"]["steps"] if "github-token" in str(step)] == ["Report"]


def test_a_pull_request_with_a_slowdown_gets_a_failing_comment(project, github):
    project.cost(a=1.2)
    status, outputs, summary = run_action(project, github, pull_request(project))
    assert (status, outputs["verdict"]) == (1, "failed")
    assert json.loads(Path(outputs["result"]).read_text())["before_commit"] == project.git("rev-parse", "main")
    [comment] = github.comments
    assert "1 slower, 1 unchanged" in comment["body"]
    assert summary == Path(outputs["report"]).read_text() == comment["body"].split("\n", 1)[1]


def test_a_check_that_cannot_start_still_replaces_the_comment(project, github):
    github.add("<!-- perfgate key=default run=99.1 -->\nPassed")
    project.configure("treshold: 1%")
    status, outputs, _ = run_action(project, github, pull_request(project))
    assert (status, outputs["verdict"]) == (3, "incomplete")
    assert "did you mean `threshold`" in github.comments[0]["body"]


def test_which_commit_is_before(project):
    payload = pull_request(project)
    first, main = payload["pull_request"]["base"]["sha"], project.git("rev-parse", "main")
    merge = Repository(checkout(project, "merge"))
    assert find_base(Event("merge_group", {"merge_group": {"base_sha": main}}), merge, True) == main
    assert find_base(Event("push", {"before": first}), merge, False) == first
    assert find_base(Event("push", {"before": "0" * 40}), merge, False) == main
    assert find_base(Event("push", {"before": "1" * 40}), merge, False) == main
    assert find_base(Event("schedule", {}), merge, True) is None
    assert not merge.is_shallow()
    payload["pull_request"]["base"]["sha"] = main
    assert find_base(Event("pull_request", payload), Repository(checkout(project, "feature")), True) == first


@pytest.mark.parametrize("name", ["pull_request_target", "workflow_run", "issue_comment"])
def test_a_forks_code_is_not_run_with_a_write_token(name):
    payload = {
        "repository": {"full_name": "owner/demo"},
        "pull_request": {"head": {"repo": {"full_name": "fork/demo"}}},
    }
    with pytest.raises(PerfgateError, match="write token"):
        Event(name, payload).require_trusted_code()
