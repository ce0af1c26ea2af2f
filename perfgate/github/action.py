"""The steps of action.yml. Measuring and reporting are separate processes, so that only the second holds the token."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from perfgate.cli import exit_with, run
from perfgate.errors import PerfgateError
from perfgate.github.event import Event, fetched, find_base
from perfgate.judge.status import status_of
from perfgate.measure.git import Repository
from perfgate.model.baseline import read_baselines
from perfgate.model.result import Problem, new_result, read_result, write_result
from perfgate.report.markdown import render_markdown
from perfgate.report.terminal import plain

_FLAGS = {"PYTHON": "--python", "RUNNER": "--runner", "LEVEL": "--level", "BUDGET": "--budget", "JOBS": "--jobs"}
_SUMMARY_BYTES = 1_000_000  # GitHub drops a step summary above 1 MiB


def check_arguments(env: Mapping[str, str]) -> list[str]:
    event = Event.from_environment(env)
    event.require_trusted_code()
    repository = Repository.containing(Path.cwd())
    if ref := env.get("PERFGATE_INPUT_BASE"):
        base: str | None = fetched(repository, ref)
    else:
        base = find_base(event, repository, has_baselines=bool(read_baselines(repository.root)))
    flags = [f"{flag}={value}" for name, flag in _FLAGS.items() if (value := env.get(f"PERFGATE_INPUT_{name}"))]
    try:
        extra = shlex.split(env.get("PERFGATE_INPUT_ARGS", ""))
    except ValueError as error:
        raise PerfgateError(f"the action's `args` cannot be split into words: {error}") from None
    return ["check", *(["--base", base] if base else []), *flags, *extra]


def measure(env: Mapping[str, str], result_file: Path) -> int:
    """Always leaves a result, so that a stale passing comment is replaced even when the check cannot start."""
    try:
        run([*check_arguments(env), "--json", str(result_file)])
    except PerfgateError as error:
        print(plain(f"perfgate: {error}"), file=sys.stderr)
        result = new_result(env.get("PERFGATE_INPUT_RUNNER") or env.get("RUNNER_NAME") or "runner")
        result.problems.append(Problem(f"The check could not start: {error}", "incomplete"))
        write_result(result, result_file)
    return 0


def report(env: Mapping[str, str], result_file: Path) -> int:
    result, markdown_file = read_result(result_file), result_file.with_name("report.md")
    outputs = {"verdict": status_of(result).name.lower(), "result": result_file, "report": markdown_file}
    _append(env.get("GITHUB_OUTPUT"), "".join(f"{name}={value}\n" for name, value in outputs.items()))
    _append(env.get("GITHUB_STEP_SUMMARY"), render_markdown(result, limit=_SUMMARY_BYTES))
    comment = env.get("PERFGATE_INPUT_COMMENT", "true").lower()
    if comment not in ("true", "false"):
        raise PerfgateError(f"the action's `comment` must be true or false, not {comment!r}")
    posting = ["--post", "--key", env.get("PERFGATE_INPUT_KEY") or "default"] if comment == "true" else []
    return run(["report", str(result_file), "--markdown", str(markdown_file), "--quiet", *posting])


def _append(path: str | None, text: str) -> None:
    if path:
        with open(path, "a", encoding="utf-8", errors="replace") as file:
            file.write(text)


if __name__ == "__main__":
    step = {"measure": measure, "report": report}[sys.argv[1]]
    exit_with(lambda: step(os.environ, Path(sys.argv[2])))
