"""The steps of the real action.yml after its install, run as the runner would, from a depth-1 checkout."""

import json
import re
from pathlib import Path

import pytest

from perfgate.errors import PerfgateError
from perfgate.model.event import Event
from perfgate.pipeline.workflow_base import find_base
from perfgate.project.git import Repository
from support.github import TOKEN
from support.results import case, result
from support.workflow import ACTION, Workflow, pull_request


def checkout(project, branch):
    folder = project.root.with_name(f"checkout of {branch}")
    project.git("config", "uploadpack.allowAnySHA1InWant", "true")
    project.git("clone", "-q", "--depth=1", "--branch", branch, project.root.as_uri(), str(folder))
    return folder


def test_no_input_is_required_none_is_pasted_into_a_script_and_measuring_gets_no_token():
    assert all("default" in spec for spec in ACTION["inputs"].values())
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])
    [measuring] = [step for step in ACTION["runs"]["steps"] if "action measure" in step.get("run", "")]
    assert "token" not in str(measuring["env"]).lower()


def test_a_pull_request_with_a_slowdown_gets_a_failing_comment(project, github, tmp_path):
    project.cost(a=1.2)
    project.edit(
        "kernel.py", "def work", f"import os\nassert not any({TOKEN!r} in v for v in os.environ.values())\ndef work"
    )
    workflow = Workflow(tmp_path, github, project.env | {"INPUT_GITHUB-TOKEN": TOKEN}, pull_request(project))
    job = workflow.job(checkout(project, "merge"))
    assert (job.status, job.outputs["verdict"], json.loads(job.outputs["counts"])["slower"]) == (1, "failed", 1)
    result = Path(job.outputs["result"]).read_text()
    assert json.loads(result)["before_commit"] == project.git("rev-parse", "main")
    [comment] = github.comments
    assert "1 slower, 1 unchanged" in comment["body"]
    assert f"`perfgate update-baselines --from {github.url}/owner/demo/actions/runs/100`" in comment["body"]
    assert "[Plots and all cases](https://artifacts.example/perfgate-page-default" in comment["body"]
    assert job.summary == Path(job.outputs["report"]).read_text() == comment["body"].split("\n", 1)[1]
    assert "::error file=tests/test_work.py,line=7,title=work[a]%3A slower on " in job.log
    assert re.search(r"::stop-commands::(\w+)\n.*work\[a\].*\n::\1::\n", job.log, re.DOTALL)
    assert TOKEN not in job.log + result + comment["body"]


@pytest.mark.parametrize(
    ("config", "inputs", "said"),
    [("treshold: 1%", {}, "did you mean `threshold`"), ("", {"level": "all"}, "refused the action's inputs")],
)
def test_a_check_that_cannot_start_still_replaces_the_comment(project, github, tmp_path, config, inputs, said):
    github.add("<!-- perfgate key=default run=99.1 -->\nPassed")
    payload = pull_request(project.configure(config))
    job = Workflow(tmp_path, github, project.env, payload).job(checkout(project, "merge"), **inputs)
    assert (job.status, job.outputs["verdict"]) == (3, "incomplete")
    assert said in github.comments[0]["body"]


def test_a_run_with_a_variable_compares_its_commit_with_itself(project, github, tmp_path):
    project.edit("kernel.py", "1e-4 *", "1e-4 * int(__import__('os').getenv('FACTOR', 1)) *")
    project.commit()
    project.cost(a=3)
    workflow = Workflow(tmp_path, github, project.env, pull_request(project))
    job = workflow.job(checkout(project, "merge"), args="--with-env FACTOR=2 -k a]")
    result = json.loads(Path(job.outputs["result"]).read_text())
    assert (job.status, result["cases"][0]["change"], "before_commit" in result) == (1, pytest.approx(1), False)
    assert "FACTOR=2" in github.comments[0]["body"]


def test_a_job_that_is_killed_is_named_in_the_fleets_comment(project, github, tmp_path):
    project.configure("build: kill -KILL $PPID")
    workflow = Workflow(tmp_path, github, project.env, pull_request(project))
    workflow.job(checkout(project, "merge"), mode="measure", runner="arm", shard="2/2")
    workflow.upload(result(case("a"), runner="x86", after_commit=None))
    assert not github.comments
    assert workflow.job(tmp_path, mode="report", expect="arm, x86, h100").status == 3
    for said in ("arm: Its job crashed", "Shard 1/2 of arm sent no", "Runner h100 sent no", "**x86**: 1 unchanged"):
        assert said in github.comments[0]["body"]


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
