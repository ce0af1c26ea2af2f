"""The steps that merge the results and tell of them. They run none of the project's code, and trust no result."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace

from perfgate.action.inputs import Inputs
from perfgate.cli.publish import apply_label, has_news, publish, warn
from perfgate.errors import PerfgateError
from perfgate.github.artifacts import read_downloads
from perfgate.github.client import Client, GitHubError
from perfgate.github.comment import Destination
from perfgate.github.forks import pull_request_of_run
from perfgate.judge.fleet import merge_results
from perfgate.judge.verdicts import SEVERITY
from perfgate.model.event import attempt_of
from perfgate.model.files import write_text
from perfgate.model.result import Result, stand_in
from perfgate.report.annotations import annotate
from perfgate.report.markdown import render_summary
from perfgate.report.page import render_page
from perfgate.report.summary import Links, Summary
from perfgate.report.terminal import plain

_SUMMARY_BYTES = 1_000_000  # GitHub drops a step summary above 1 MiB


def write_page(inputs: Inputs) -> int:
    """Before the comment, which links to the page once it is uploaded."""
    page = inputs.home / f"perfgate-{inputs.key}.html"
    write_text(page, render_page(_summary(inputs)[0]))
    inputs.answer(page=page, artifact=f"perfgate-page-{inputs.key}-{inputs.home.suffix[1:]}")
    return 0


def report(inputs: Inputs) -> int:
    if inputs.mode == "measure":
        summary = Summary(list(read_downloads(inputs.results)))
        _answer(inputs, summary)
        return 0  # the verdict is the reporting job's, so that running it again needs no second measurement
    summary, destination = _summary(inputs)
    comment = _answer(inputs, summary)
    inputs.append("GITHUB_STEP_SUMMARY", render_summary(summary, _SUMMARY_BYTES))
    for line in annotate(summary):
        print(line)
    if inputs.comment != "false":
        publish(comment, destination, create=inputs.comment == "true" or has_news(summary))
    return summary.status


def _answer(inputs: Inputs, summary: Summary) -> str:
    comment, file = render_summary(summary), inputs.home / "report.md"
    write_text(file, comment)
    found = Counter(row.case.verdict for row in summary.rows)
    counts = {verdict: found[verdict] for verdict in SEVERITY}
    inputs.answer(verdict=summary.status.name.lower(), counts=counts, report=file)
    print(plain(f"{summary.verdict}: {summary.headline}"))
    return comment


def _summary(inputs: Inputs) -> tuple[Summary, Destination | None]:
    expected = [name.strip() for name in re.split("[,\n]", inputs["expect"]) if name.strip()]
    results = list(read_downloads(inputs.results))
    destination = _destination(inputs, results)
    if inputs.mode == "report":
        results = _merged(inputs, results, expected)
    queued = inputs.event.queued_pull_request
    labelled = _queued(inputs, queued) if queued else destination
    if labelled and inputs["accept-label"]:
        results = apply_label(results, labelled, inputs["accept-label"], queued=bool(queued))

    env = inputs.env
    run = inputs.event.field("workflow_run", "id") or env.get("GITHUB_RUN_ID")
    url = f"{env.get('GITHUB_SERVER_URL')}/{env.get('GITHUB_REPOSITORY')}/actions/runs/{run}"
    uploaded = env.get("GITHUB_SERVER_URL") and run and (inputs.mode == "report" or inputs["uploaded"] == "success")
    links = Links(url if uploaded else "", inputs["page-url"], inputs["accept-label"] if destination else "")
    return Summary(results, expected, links), destination


def _queued(inputs: Inputs, pull_request: int) -> Destination | None:
    try:
        return Destination.from_environment(inputs.env, inputs.key, pull_request)
    except PerfgateError:  # there is no token
        return None


def _merged(inputs: Inputs, results: list[Result], expected: list[str]) -> list[Result]:
    event, env = inputs.event, inputs.env
    outcome = inputs["measured"] or ("success" if event.field("workflow_run", "conclusion") == "success" else "")
    known = event.name in ("pull_request", "merge_group", "push")
    commits = [env.get("GITHUB_SHA"), event.field("pull_request", "head", "sha")] if known else []
    # If every measuring job has succeeded, a result from an earlier attempt is that of a job that was not run again.
    attempt = attempt_of(env) if outcome and event.name != "workflow_run" else 0
    merged = merge_results(results, list(filter(None, commits)), attempt, keep_earlier=outcome == "success")
    if not expected:
        missing = (
            "The action's `expect` is empty, so a missing runner would go unnoticed; list the runners' names there."
        )
        merged.append(stand_in("report", missing))
    return merged


def _destination(inputs: Inputs, results: list[Result]) -> Destination | None:
    number, event = inputs.number("pull-request"), inputs.event
    try:
        if event.name != "workflow_run":
            return Destination.from_environment(inputs.env, inputs.key, number)
        unverified = Destination.from_environment(inputs.env, inputs.key, pull_request=1)
        assert unverified
        claimed = [number] if number else [result.pull_request for result in results if result.pull_request]
        client = Client(unverified.api_url, unverified.token)
        number = pull_request_of_run(client, unverified.repository, event, claimed)
        run = event.field("workflow_run", "id"), event.field("workflow_run", "run_attempt") or 1
        return replace(unverified, pull_request=number, run=run) if number else None
    except (GitHubError, PerfgateError) as error:
        if inputs.comment != "false":
            warn(f"cannot find the pull request: {error}")
        return None
