"""The job that merges and posts, and the other requests that perfgate sends."""

import io
import json
import os
import re
import zipfile
from pathlib import Path
from urllib.parse import parse_qs

import jsonschema
import msgspec
import pytest

from perfgate.errors import PerfgateError
from perfgate.github.artifacts import download_results
from perfgate.github.client import Client
from perfgate.github.comment import Destination, post
from perfgate.github.forks import pull_request_of_run
from perfgate.github.label import LabelRefused, accepting_maintainer
from perfgate.github.request import next_attempt, request_run, requester
from perfgate.model.event import Event
from perfgate.model.result import Case
from support.github import TOKEN, GitHub
from support.results import case, result
from support.workflow import Workflow

RUN = "https://github.com/owner/demo/actions/runs/100"
HEAD = {"sha": "f" * 40, "ref": "faster", "repo": {"full_name": "fork/demo"}}
FORKS_RUN = {
    "workflow_run": {
        "id": 100,
        "run_attempt": 1,
        "event": "pull_request",
        "head_sha": HEAD["sha"],
        "head_branch": "faster",
        "head_repository": HEAD["repo"],
    }
}


def label(github, at="2030-01-01T10:05:00Z", permission="write"):
    github.documents |= {
        "/issues/7/labels": [{"name": "perfgate-accept"}],
        "/issues/7/events": [
            {"event": "closed"},
            {"event": "labeled", "label": {"name": "perfgate-accept"}, "actor": {"login": "lead"}, "created_at": at},
        ],
        "/actions/runs/100": {"created_at": "2030-01-01T10:00:00Z"},
        "/collaborators/lead/permission": {"permission": permission},
    }


def artifact(github, data, expired=False):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("result.json", data)
    listed = [
        {"id": 4, "name": "coverage"},
        {"id": 5, "name": "perfgate--default--arm--attempt-1--0", "expired": expired},
    ]
    github.documents |= {
        "/actions/runs/100/artifacts": {"artifacts": listed},
        "/actions/artifacts/5/zip": archive.getvalue(),
    }


@pytest.mark.parametrize(("other", "status"), [("unchanged", 0), ("wrong", 1)])
def test_a_label_accepts_slowdowns_and_nothing_else_when_only_the_report_runs_again(github, tmp_path, other, status):
    workflow = Workflow(tmp_path, github)
    workflow.upload(result(case("a", "slower", 0.2), Case("b", other, None), attempt=1))
    workflow.upload(result(Case("c", "wrong", None)), key="nightly")
    workflow.variables |= {"GITHUB_RUN_ATTEMPT": "2", "GITHUB_SHA": "b" * 40}
    label(github)
    assert workflow.job(tmp_path, pages=False, mode="report", expect="h100", measured="success").status == status
    assert "1 accepted" in github.comments[0]["body"]
    assert "lead accepted this commit's slowdowns" in github.comments[0]["body"]


@pytest.mark.parametrize(
    ("given", "said"),
    [({"at": "2030-01-01T09:59:59Z"}, "older than this commit's run"), ({"permission": "read"}, "cannot write")],
)
def test_a_label_from_before_the_push_or_from_a_visitor_does_not_count(github, given, said):
    label(github, **given)
    with pytest.raises(LabelRefused, match=said):
        accepting_maintainer(
            Client(github.url, TOKEN), Destination.from_environment(github.environment()), "perfgate-accept"
        )


def queue(github, pushed="2030-01-01T10:00:00Z"):
    runs = [{"workflow_id": 1, "created_at": pushed}, {"workflow_id": 2, "created_at": "2030-01-01T10:06:00Z"}]
    github.documents |= {
        "/actions/runs/100": {"workflow_id": 1, "created_at": "2030-01-01T11:00:00Z"},
        "/pulls/7": {"head": HEAD},
        "/actions/runs": {"workflow_runs": runs},
    }


@pytest.mark.parametrize(("pushed", "status"), [("2030-01-01T10:00:00Z", 0), ("2030-01-01T10:30:00Z", 1)])
def test_the_label_holds_in_the_merge_queue_for_the_commit_that_got_it(github, tmp_path, pushed, status):
    ref = f"refs/heads/gh-readonly-queue/main/pr-7-{'a' * 40}"
    workflow = Workflow(tmp_path, github, payload={"merge_group": {"head_ref": ref}}, event="merge_group")
    workflow.variables["GITHUB_REF"] = ref
    workflow.upload(result(case("a", "slower", 0.2)))
    label(github)
    queue(github, pushed)
    assert workflow.job(tmp_path, pages=False, mode="report", expect="h100").status == status


def test_a_second_attempt_without_the_permission_still_gets_its_own_results(github, tmp_path):
    workflow = Workflow(tmp_path, github)
    workflow.may_read_actions, workflow.variables["GITHUB_RUN_ATTEMPT"] = False, "2"
    workflow.upload(result(case("a"), attempt=2))
    assert workflow.job(tmp_path, pages=False, mode="report", expect="h100").status == 0


def test_a_runner_with_another_base_is_named(github, tmp_path):
    workflow = Workflow(tmp_path, github)
    for runner, base in {"arm": "1", "x86": "2", "h100": "1"}.items():
        workflow.upload(result(case("a"), runner=runner, before_commit=base * 40, jobs=3))
    workflow.job(tmp_path, pages=False, mode="report", expect="h100")
    assert "x86 measured against 2222222, not 1111111" in github.comments[0]["body"]


@pytest.mark.parametrize(
    ("verdict", "earlier", "said"),
    [("unchanged", False, None), ("unchanged", True, "1 unchanged"), ("faster", False, "1 faster")],
)
def test_commenting_only_on_changes_still_replaces_an_old_comment(github, tmp_path, verdict, earlier, said):
    workflow = Workflow(tmp_path, github)
    workflow.upload(result(case("a", verdict, -0.2 * (verdict == "faster"))))
    if earlier:
        github.add("<!-- perfgate key=default run=99.1 -->\nFailed")
    assert workflow.job(tmp_path, pages=False, mode="report", expect="h100", comment="changes").status == 0
    assert [said in comment["body"] for comment in github.comments] == ([True] if said else [])


def asking(github, body="/perfgate", at="2030-01-01T10:05:00Z", permission="write", status="completed"):
    run = {"id": 90, "head_branch": "faster", "created_at": "2030-01-01T10:00:00Z", "status": status}
    run |= {"head_sha": HEAD["sha"], "head_repository": HEAD["repo"], "run_attempt": 1, "event": "pull_request"}
    github.documents |= {
        "/collaborators/lead/permission": {"permission": permission},
        "/pulls/7": {"head": HEAD},
        "/actions/workflows/perfgate.yml/runs": {"workflow_runs": [run, run | {"id": 91, "head_branch": "other"}]},
    }
    comment = {"body": body, "user": {"login": "lead"}, "created_at": at}
    return {"issue": {"number": 7, "pull_request": {"url": "any"}}, "comment": comment}


def test_a_maintainers_comment_runs_the_pull_requests_own_workflow_again(github, tmp_path):
    workflow = Workflow(tmp_path, github, payload=asking(github, "/perfgate fffffff\r\nThanks"), event="issue_comment")
    assert workflow.job(tmp_path, mode="request").status == 0
    assert [path for method, path in github.requests if method != "GET"] == ["/repos/owner/demo/actions/runs/90/rerun"]


def test_the_job_that_answers_a_request_posts_a_forks_report(github, tmp_path):
    workflow = Workflow(tmp_path, github, payload=asking(github), event="issue_comment")
    run = github.documents["/actions/workflows/perfgate.yml/runs"]["workflow_runs"][0]
    github.documents["/actions/runs/90"] = run | {"run_attempt": 2}
    workflow.upload(result(case("a", "slower", 0.2), pull_request=7, attempt=2))
    assert workflow.job(tmp_path, pages=False, mode="request", expect="h100").status == 1
    assert github.comments[0]["body"].startswith("<!-- perfgate key=default run=90.2 -->\n### ❌ Failed: 1 slower")


def test_it_waits_for_the_new_attempt_to_end(github):
    states = [{"status": status, "run_attempt": n} for status, n in [("completed", 2), ("queued", 2), ("completed", 1)]]

    def move_on(_=None):
        github.documents["/actions/runs/90"] = states.pop()

    move_on()
    ended = next_attempt(Client(github.url, TOKEN, sleep=move_on), "owner/demo", {"id": 90, "run_attempt": 1})
    assert ended == {"status": "completed", "run_attempt": 2}


def held_back(github, **given):
    github.add("").update(asking(github, **given)["comment"])
    github.documents["/actions/runs/100"] = {"created_at": "2030-01-01T10:00:00Z"}
    return {"pull_request": {"number": 7, "head": HEAD}}


@pytest.mark.parametrize(("body", "status"), [("/perfgate fffffff", 0), ("Approved", 2)])
def test_a_second_attempt_goes_on_only_if_it_was_asked_for(github, tmp_path, body, status):
    workflow = Workflow(tmp_path, github, payload=held_back(github, body=body))
    workflow.variables["GITHUB_RUN_ATTEMPT"] = "2"
    assert (workflow.job(tmp_path, mode="request").status, github.writes) == (status, [])


@pytest.mark.parametrize(
    "given", [{"permission": "read"}, {"at": "2030-01-01T09:59:00Z"}, {"body": "/perfgate 1234567"}]
)
def test_a_visitors_request_or_one_for_another_commit_does_not_count(github, given):
    with pytest.raises(PerfgateError, match="fffffff is not measured until a maintainer comments"):
        requester(Client(github.url, TOKEN), "owner/demo", Event("pull_request", held_back(github, **given)), "100")


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"permission": "read"}, "lead cannot write"),
        ({"at": "2030-01-01T09:59:00Z"}, "was pushed after the comment"),
        ({"body": "/perfgate 1234567"}, "is at fffffff, not 1234567"),
        ({"body": "/perfgate 12345"}, "write `/perfgate` alone"),
        ({"status": "in_progress"}, "has not ended"),
    ],
)
def test_a_comment_that_starts_nothing(github, given, said):
    event = Event("issue_comment", asking(github, **given))
    with pytest.raises(PerfgateError, match=said):
        request_run(Client(github.url, TOKEN), "owner/demo", event, "perfgate.yml")
    assert not github.writes


@pytest.mark.parametrize(
    ("variables", "inputs", "said"),
    [
        ({"GITHUB_SHA": "c" * 40}, {}, "measured commit bbbbbbb, not ccccccc"),
        ({"GITHUB_RUN_ATTEMPT": "2"}, {"measured": "failure"}, "is from attempt 1"),
        ({}, {"expect": ""}, "`expect` is empty"),
    ],
)
def test_a_report_that_cannot_vouch_for_its_results(github, tmp_path, variables, inputs, said):
    workflow = Workflow(tmp_path, github)
    workflow.upload(result(case("a"), attempt=1))
    workflow.variables |= variables
    assert workflow.job(tmp_path, pages=False, **{"mode": "report", "expect": "h100", **inputs}).status == 3
    assert said in github.comments[0]["body"]


def test_a_forks_results_are_data_and_reach_only_their_own_pull_request(github, tmp_path):
    workflow = Workflow(tmp_path, github, payload=FORKS_RUN, event="workflow_run")
    workflow.variables |= {"GITHUB_REF": "refs/heads/main", "GITHUB_RUN_ID": "555", "GITHUB_SHA": "0" * 40}
    workflow.upload(result(case("a[@all <b>]", "slower", 0.2), pull_request=8))
    workflow.upload(result(runner="deep")).write_text("[" * 100_000)
    os.truncate(workflow.upload(result(runner="huge")), 65 << 20)
    github.documents |= {"/pulls/8": {"head": HEAD | {"ref": "other"}}, "/pulls": [{"number": 7, "head": HEAD}]}
    assert workflow.job(tmp_path, pages=False, mode="report", expect="h100").status == 1
    [comment] = github.comments
    assert comment["body"].startswith("<!-- perfgate key=default run=100.1 -->")
    for said in (
        "deep was refused",
        "past 32 levels",
        "past the limit of 64 MiB",
        "actions/runs/100`",
        "`a[@all <b>]`",
    ):
        assert said in comment["body"]


def test_a_fork_that_has_pushed_again_gets_no_comment_from_the_older_run(github):
    moved = {"number": 7, "head": HEAD | {"sha": "0" * 40}}
    github.documents |= {"/pulls/7": moved, "/pulls": [moved]}
    assert pull_request_of_run(Client(github.url, TOKEN), "owner/demo", Event("workflow_run", FORKS_RUN), [7]) is None


def test_the_printed_command_accepts_a_slowdown_from_the_runs_url(project, github):
    project.git("checkout", "-qb", "feature")
    project.cost(a=1.2)
    project.commit()
    artifact(github, json.dumps(project.check().result))
    storage = GitHub()
    storage.documents["/storage"] = github.documents["/actions/artifacts/5/zip"]
    github.documents["/actions/artifacts/5/zip"] = f"{storage.url}/storage"
    project.env |= github.environment()
    assert "slowdown absorbed" in project.perfgate("update-baselines", "--from", f"{RUN}/job/3").output
    storage.close()
    assert "Authorization" not in storage.sent[0][3]
    project.commit()
    assert project.check().verdicts["test_work[a]"] == "accepted"


@pytest.mark.parametrize(
    ("url", "data", "expired", "said"),
    [
        (RUN, "", True, "have expired"),
        (RUN, "{", False, "is broken"),
        (RUN + "1", "", False, "actions: read"),
        (RUN[:-9], "", False, "not a workflow run"),
    ],
)
def test_a_run_without_usable_results(github, url, data, expired, said):
    artifact(github, data, expired)
    with pytest.raises(PerfgateError, match=said):
        download_results(url, github.environment())


@pytest.mark.skipif(not os.environ.get("PERFGATE_OPENAPI"), reason="needs GitHub's API description; .ci/run gets it")
def test_every_request_agrees_with_githubs_description(github):
    client, to = Client(github.url, TOKEN, sleep=lambda _: None), Destination.from_environment(github.environment())
    github.meanwhile["POST"] = lambda: github.add("<!-- perfgate key=default run=1.1 -->")
    post(client, to, "text")
    label(github)
    accepting_maintainer(client, to, "perfgate-accept")
    queue(github)
    accepting_maintainer(client, to, "perfgate-accept", queued=True)
    request_run(client, "owner/demo", Event("issue_comment", asking(github)), "perfgate.yml")
    github.documents["/pulls"] = []
    pull_request_of_run(client, "owner/demo", Event("workflow_run", FORKS_RUN), [8])
    artifact(github, msgspec.json.encode(result()))
    download_results(RUN, github.environment())

    api, used = json.loads(Path(os.environ["PERFGATE_OPENAPI"]).read_text()), set()
    for method, url, body, headers in github.sent:
        routes = [path for path in api["paths"] if re.fullmatch(re.sub(r"\{.*?\}", "[^/]+", path), url.path)]
        operation = api["paths"][min(routes, key=lambda path: path.count("{"))][method.lower()]
        shared = api["components"]["parameters"]
        parameters = [shared[p["$ref"].split("/")[-1]] if "$ref" in p else p for p in operation.get("parameters", [])]
        assert parse_qs(url.query).keys() <= {p["name"] for p in parameters if p["in"] == "query"}
        schema = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        jsonschema.validate(body, {**schema, "additionalProperties": False})
        assert (headers["User-Agent"], operation.get("deprecated")) == ("perfgate", None)
        used.add(operation["operationId"])
    assert len(used) == 16
