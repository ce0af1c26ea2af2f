"""The step that answers a `/perfgate` comment."""

from __future__ import annotations

from perfgate.action.inputs import Inputs
from perfgate.github.client import PUBLIC_API, Client
from perfgate.github.request import request_run
from perfgate.report.terminal import plain


def request(inputs: Inputs) -> int:
    env = inputs.env
    needs = "`actions: write` and `pull-requests: read`"
    client = Client(env.get("GITHUB_API_URL") or PUBLIC_API, env["GITHUB_TOKEN"], needs=needs)
    print(plain(f"perfgate: {request_run(client, env['GITHUB_REPOSITORY'], inputs.event, inputs['workflow'])}"))
    return 0
