"""The step of `mode: code`. It writes to the job's summary, which needs no permission, so it serves a fork too."""

from __future__ import annotations

from perfgate.action.inputs import Inputs
from perfgate.action.measuring import base_of, commands_stopped, compares_with_itself, extra_arguments
from perfgate.cli import run
from perfgate.errors import PerfgateError


def fetch_base(inputs: Inputs) -> int:
    inputs.event.require_trusted_code()
    base = base_of(inputs)
    if base is None and not compares_with_itself(inputs):
        raise PerfgateError(f"the event `{inputs.event.name}` has no base; give the action `base`")
    inputs.answer(base=base or "")
    return 0


def compile_kernels(inputs: Inputs) -> int:
    report = inputs.home / "code.md"
    flags = [f"--{name}={inputs[name]}" for name in ("python", "base") if inputs[name]]
    with commands_stopped():
        status = run(["code", *flags, *extra_arguments(inputs), "--markdown", str(report)])
    if report.exists():
        inputs.append("GITHUB_STEP_SUMMARY", report.read_text(encoding="utf-8"))
    return status
