"""The one comment."""

import json

import pytest

from perfgate.cli import run
from perfgate.errors import PerfgateError
from perfgate.github.client import Client, GitHubError
from perfgate.github.comment import Destination, post


@pytest.fixture
def send(github):
    def send(text, key="default", **variables):
        to = Destination.from_environment(github.environment(**variables), key)
        return post(Client(to.api_url, to.token, sleep=send.waits.append), to, text)

    send.waits = []
    return send


def texts(github):
    return [comment["body"].split("\n", 1)[-1] for comment in github.comments]


@pytest.fixture
def report(github, tmp_path, monkeypatch):
    def report(verdict, **variables):
        file = tmp_path / "result.json"
        file.write_text(
            json.dumps(
                {"format": 1, "runner": "box", "cases": [{"id": "t.py::test_a", "verdict": verdict, "change": 0.3}]}
            )
        )
        for name, value in github.environment(**{"EVENT_PATH": "", "EVENT_NAME": "", **variables}).items():
            monkeypatch.setenv(name, value)
        return run(["report", str(file), "--post"])

    return report


def test_the_command_creates_one_comment_and_then_edits_it(github, report):
    assert report("slower") == 1
    assert "1 slower" in github.comments[0]["body"]
    assert report("unchanged") == 0
    assert github.writes == ["POST", "PATCH"]
    assert [text.splitlines()[0] for text in texts(github)] == ["### ✅ Passed: 1 unchanged"]


@pytest.mark.parametrize(("verdict", "status"), [("slower", 1), ("unchanged", 0)])
def test_a_read_only_token_warns_and_keeps_the_verdict(github, report, capsys, verdict, status):
    github.faults = [("POST", 403, {}, False)]
    assert report(verdict) == status
    assert "pull-requests: write" in capsys.readouterr().err


def test_a_push_has_nowhere_to_post(github, report):
    assert (report("slower", EVENT_NAME="push", REF="refs/heads/main"), github.requests) == (1, [])


@pytest.mark.parametrize(
    ("variable", "said"), [("TOKEN", "GITHUB_TOKEN"), ("REPOSITORY", "GITHUB_REPOSITORY"), ("REF", "a pull request")]
)
def test_missing_variables_are_named(report, variable, said):
    with pytest.raises(PerfgateError, match=said):
        report("unchanged", **{variable: ""})


def test_ours_is_found_past_the_first_page_and_a_forged_marker_is_left_alone(github, send):
    github.add("<!-- perfgate key=default run=999.1 -->\nforged", {"login": "visitor"})
    for _ in range(230):
        github.add("talk", None)
    send("first")
    send("second")
    assert (texts(github)[0], texts(github)[231:]) == ("forged", ["second"])


def test_a_personal_token_edits_its_own_comment_only(github, send):
    send("by the workflow")
    github.user = {"login": "maintainer"}
    send("first")
    send("second")
    assert texts(github) == ["by the workflow", "second"]


def test_keys_keep_comments_apart(github, send):
    for text, key in [("a1", "a"), ("b1", "b"), ("a2", "a")]:
        send(text, key)
    assert texts(github) == ["a2", "b1"]


def test_an_older_run_does_not_overwrite_a_newer(github, send):
    send("newer", RUN_ID="101")
    assert "newer run" in send("older", RUN_ID="100", RUN_ATTEMPT="3")
    assert texts(github) == ["newer"]


@pytest.mark.parametrize(
    "fault",
    [
        ("POST", 502, {}, True),
        ("POST", 502, {}, False),
        ("POST", None, {}, True),
        ("GET", 500, {}, False),
        ("GET", None, {}, False),
    ],
)
def test_lost_replies_and_server_errors_end_in_one_comment(github, send, fault):
    github.faults = [fault]
    send("text")
    assert (texts(github), github.faults) == (["text"], [])


@pytest.mark.parametrize(("status", "headers", "wait"), [(403, {"Retry-After": 17}, 17), (429, {}, 60)])
def test_rate_limits_are_waited_out(github, send, status, headers, wait):
    github.faults = [("POST", status, headers, False)]
    send("text")
    assert (texts(github), send.waits) == (["text"], [wait, 1])


def test_a_comment_that_vanishes_before_the_edit_is_looked_up_again(github, send):
    send("first")
    github.faults = [("PATCH", 404, {}, False)]
    send("second")
    assert texts(github) == ["second"]


@pytest.mark.parametrize(("other_run", "survivor"), [(99, "ours"), (101, "theirs")])
@pytest.mark.parametrize("moment", ["POST", "GET"], ids=["just before", "just after"])
def test_two_reports_that_both_create_leave_one_comment_from_the_newer(github, other_run, survivor, moment):
    def race(_=None):
        github.add(f"<!-- perfgate key=default run={other_run}.1 -->\ntheirs")

    pending = [race]
    if moment == "POST":
        github.meanwhile["POST"] = pending.pop()
    to = Destination.from_environment(github.environment())
    post(Client(to.api_url, to.token, sleep=lambda _: pending and pending.pop()()), to, "ours")
    assert texts(github) == [survivor]


def test_an_older_edit_that_lands_late_is_put_right(github):
    comment = github.add("<!-- perfgate key=default run=98.1 -->\nfirst")
    late = [{"body": "<!-- perfgate key=default run=99.1 -->\nlate"}]
    to = Destination.from_environment(github.environment())
    post(Client(to.api_url, to.token, sleep=lambda _: late and comment.update(late.pop())), to, "newest")
    assert texts(github) == ["newest"]


def test_a_deleted_comment_is_made_again(github, send):
    send("first")
    github.meanwhile["PATCH"] = github.comments.clear
    send("second")
    assert texts(github) == ["second"]


def test_another_bots_marker_is_left_alone_and_an_apps_token_keeps_one_comment(github, send):
    github.add("<!-- perfgate key=default run=999.1 -->\nquoted", {"login": "summariser[bot]"})
    github.app = {"login": "our-app[bot]"}
    send("first", RUN_ID="100")
    send("second", RUN_ID="101")
    assert texts(github) == ["quoted", "second"]


@pytest.mark.parametrize(("author", "expected"), [("our-app[bot]", "passed"), ("visitor", "failed")])
def test_an_apps_comment_is_kept_up_to_date_by_a_run_that_has_no_news(github, author, expected):
    github.app = {"login": "our-app[bot]"}
    github.add("<!-- perfgate key=default run=99.1 -->\nfailed", {"login": author})
    to = Destination.from_environment(github.environment())
    post(Client(to.api_url, to.token, sleep=lambda _: None), to, "passed", create=False)
    assert texts(github) == [expected]


def test_the_token_is_not_sent_to_another_origin(github, send):
    github.link_origin = github.url.replace("127.0.0.1", "localhost")
    for _ in range(101):
        github.add("talk")
    with pytest.raises(GitHubError, match="another host"):
        send("text")
    assert len(github.requests) == 2
