"""Two callables, through the gate's checks, waves and verdicts."""

from __future__ import annotations

import functools
import math
import os
import random
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from perfgate.engine.interfaces import Lane
from perfgate.engine.lanes import Lanes
from perfgate.engine.waves import run_trials
from perfgate.errors import PerfgateError
from perfgate.host import machine
from perfgate.host.clock import Clock
from perfgate.judge.baselines import BaselineContext
from perfgate.judge.case import judge_case
from perfgate.judge.policy import Limits, limits_for
from perfgate.model import words
from perfgate.model.config import Config
from perfgate.model.evidence import Evidence, SurveyedCase, Timing
from perfgate.model.result import Result, new_result
from perfgate.model.warnings import CallablesClash, InOneProcess, RunWarning, sentences
from perfgate.pipeline.plan import trial_of
from perfgate.pipeline.roofline import with_limits
from perfgate.progress import Progress
from perfgate.sources.functions.source import Functions, open_functions

Function = Callable[[], object]
_CONFIG = Config(fail_on=["slower", "wrong", "changed", "incomplete"])
_find_gpus = functools.cache(machine.find_gpus)


def judge_functions(
    before: Function, after: Function, keywords: Mapping[str, Any], budget: float | None, in_process: bool
) -> Result:
    """`keywords` are those of `perf`."""
    machine.require_linux()
    if budget is not None and not 0 < budget < math.inf:
        raise PerfgateError(f"budget must be a number of seconds above zero, not {budget!r}")
    for side, function in {"before": before, "after": after}.items():
        if not callable(function):
            raise PerfgateError(f"{side} must be callable, not {type(function).__name__}; wrap the call in a lambda")
    case = words.printable(str(keywords.get("name") or _name(before, after)))
    clock, here = Clock(budget, math.inf), machine.describe_machine(_find_gpus(), None)
    with open_functions(before, after, case, keywords, in_process) as functions:
        old, new = functions.survey()
        limits = limits_for(_CONFIG, here.name, case, new.threshold)
        timing = _time(functions, old, new, limits, clock) if new.outcome == "ok" else None
    evidence = Evidence(id=case, before=old, after=new, before_side="surveyed", timing=timing)
    result = new_result(here.name)
    result.cases = [judge_case(evidence, limits, BaselineContext(here))]
    result.machine, result.seconds, result.origin = here, clock.elapsed(), "callables"
    warnings: list[RunWarning] = []
    if functions.unforked and timing:
        warnings.append(InOneProcess(functions.unforked))
    if functions.clash and old.outcome == new.outcome == "ok":
        warnings.append(CallablesClash(functions.clash))
    result.warnings = sentences(warnings)
    return result


def _time(functions: Functions, old: SurveyedCase, new: SurveyedCase, limits: Limits, clock: Clock) -> Timing:
    cases = [old, new] if old.outcome == "ok" else [new]
    sources = functions.sides[-len(cases) :]
    trial = trial_of(cases, sources, limits)
    clock.timeout = functions.timeout
    run_trials([trial], 1, Lanes(Lane(tuple(os.sched_getaffinity(0)))), clock, Progress(), random.Random())
    outlines = tuple(tuple(source.outlines.get(new.id, ())) for source in sources)
    return replace(with_limits(trial, _find_gpus()), outlines=outlines)


def _name(before: Function, after: Function) -> str:
    old, new = (getattr(getattr(fn, "func", fn), "__name__", "") for fn in (before, after))
    return " → ".join(dict.fromkeys([old, new])) if old.isidentifier() and new.isidentifier() else "call"
