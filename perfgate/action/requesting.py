"""The step of `mode: request`. It answers a `/perfgate` comment, and holds a pull request's run back until one."""

from __future__ import annotations

import json

from perfgate.action.inputs import Inputs
from perfgate.github.client import PUBLIC_API, Client
from perfgate.github.request import cannot_comment, next_attempt, request_run, requester
from perfgate.model.files import write_text
from perfgate.report.terminal import plain


def request(inputs: Inputs) -> int:
    env, event = inputs.env, inputs.event
    repository, is_held = env["GITHUB_REPOSITORY"], event.name == "pull_request"
    needs = f"`actions: {'read' if is_held else 'write'}` and `pull-requests: read`"
    client = Client(env.get("GITHUB_API_URL") or PUBLIC_API, env["GITHUB_TOKEN"], needs=needs)
    if is_held:
        _say(f"{requester(client, repository, event, env['GITHUB_RUN_ID'])} has asked for this measurement")
    elif not (run := request_run(client, repository, event, inputs["workflow"])):
        _say("this is no `/perfgate` comment on a pull request")
    else:
        _say(f"run {run['id']} measures {run['head_sha'][:7]} now")
        # What a workflow's token has started may fire no `workflow_run`, so this job's later steps report on it.
        if inputs["expect"] and cannot_comment(run, repository):
            write_text(inputs.awaited_run, json.dumps(next_attempt(client, repository, run)))
            inputs.answer(run=run["id"])
    return 0


def _say(sentence: str) -> None:
    print(plain(f"perfgate: {sentence}"), flush=True)
