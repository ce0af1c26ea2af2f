"""The steps that fetch the base and measure. They always leave a result, so that a stale comment is always replaced."""

from __future__ import annotations

import contextlib
import secrets
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from perfgate.action.inputs import Inputs
from perfgate.cli import run
from perfgate.errors import PerfgateError
from perfgate.github.artifacts import artifact_name
from perfgate.model.event import attempt_of
from perfgate.model.result import Result, Shard, read_result, stand_in, write_result
from perfgate.pipeline.options import default_runner, parse_shard
from perfgate.pipeline.workflow_base import base_for
from perfgate.report.terminal import plain

_FLAGS = ("python", "runner", "level", "budget", "jobs", "shard", "gpus")


def prepare(inputs: Inputs) -> int:
    """Leaves a result that stands if the job ends before the check does."""
    placeholder = _failure(inputs, "Its job crashed or was cancelled before the check ended; see the job's log.")
    name = artifact_name(inputs.key, placeholder)
    file = inputs.results / f"{name}.json"
    write_result(placeholder, file)
    inputs.answer(artifact=name, result=file)
    with _reported(inputs, file):
        inputs.event.require_trusted_code()
        inputs.answer(base=base_of(inputs) or "", ready="true")
    return 0


def measure(inputs: Inputs) -> int:
    file = Path(inputs["result"])
    flags = [f"--{name}={inputs[name]}" for name in (*_FLAGS, "base") if inputs[name]]
    with commands_stopped(), _reported(inputs, file):
        if run(["check", *flags, *extra_arguments(inputs), "--json", str(file)]) == 2:
            raise PerfgateError("`perfgate check` refused the action's inputs; the job's log says why")
    result = read_result(file)
    result.pull_request = inputs.event.pull_request
    write_result(result, file)
    return 0


def base_of(inputs: Inputs) -> str | None:
    """A run that tries other packages compares its commit with itself, unless it is given a base."""
    if compares_with_itself(inputs):
        return None
    return base_for(inputs.event, inputs["base"], inputs.env)


def compares_with_itself(inputs: Inputs) -> bool:
    options = {argument.partition("=")[0] for argument in extra_arguments(inputs)}
    return not (inputs["base"] or options.isdisjoint(["--with", "--with-env"]))


def extra_arguments(inputs: Inputs) -> list[str]:
    try:
        return shlex.split(inputs["args"])
    except ValueError as error:
        raise PerfgateError(f"the action's `args` cannot be split into words: {error}") from None


@contextlib.contextmanager
def commands_stopped() -> Iterator[None]:
    """The runner must not obey what the project's code prints."""
    pause = secrets.token_hex(16)
    print(f"::stop-commands::{pause}", flush=True)
    try:
        yield
    finally:
        print(f"::{pause}::", flush=True)


@contextlib.contextmanager
def _reported(inputs: Inputs, file: Path) -> Iterator[None]:
    try:
        yield
    except PerfgateError as error:
        print(plain(f"perfgate: {error}"), file=sys.stderr)
        write_result(_failure(inputs, f"The check could not start: {error}"), file)


def _failure(inputs: Inputs, message: str) -> Result:
    result = stand_in(inputs["runner"] or default_runner(), message)
    result.attempt, result.pull_request = attempt_of(inputs.env), inputs.event.pull_request
    with contextlib.suppress(PerfgateError):  # the check itself says what is wrong with it
        result.shard = Shard(*parse_shard(inputs["shard"])) if inputs["shard"] else None
    return result
