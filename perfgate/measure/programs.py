"""Benchmark programs in any language: a round runs one afresh in each tree, and reads what it prints."""

from __future__ import annotations

import contextlib
import math
import os
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

from perfgate.errors import PerfgateError
from perfgate.importers.formats import parse_readings
from perfgate.importers.reading import Reading
from perfgate.judge.paired import Round
from perfgate.measure import process
from perfgate.measure.confinement import make_room
from perfgate.measure.pool import Pool
from perfgate.measure.survey import Found, Survey
from perfgate.measure.trees import Tree
from perfgate.measure.trial import Trial, TrialFailure
from perfgate.model import case_id
from perfgate.model.config import CONFIG_FILE, Command
from perfgate.model.files import read_text


def run_program(pool: Pool, tree: Tree, command: Command) -> dict[str, Reading]:
    """By case id. Raises TrialFailure if the program fails, or its output cannot be read."""
    runtime, clock = pool.runtime, pool.clock
    clock.check()
    if str(runtime.repository.root) in command.run.replace(runtime.python, ""):
        raise TrialFailure(
            tree, f"`{command.name}` names your working tree, so both sides would run the same code; use relative paths"
        )
    printed = runtime.scratch.fresh("outputs")
    output = _place_of(tree, command.output) if command.output else printed
    output.unlink(missing_ok=True)  # or a program that writes nothing would repeat its last figures
    shell = ["bash", "-e", "-o", "pipefail", "-c", f"exec >{shlex.quote(str(printed))}\n{command.run}"]
    with contextlib.closing(process.Log(runtime.scratch.fresh("logs"))) as log:
        limit = min(clock.timeout, clock.remaining())
        status = process.run(shell, tree.root, runtime.environment(tree), log, limit)
        if status is None:
            clock.check()
        if status != 0:
            what = f"timed out after {limit:g} s" if status is None else process.describe_exit(status)
            message = f"`{command.run.strip()}` {what}; fix it, or its entry in {CONFIG_FILE}\n{log.tail(5)}"
            raise TrialFailure(tree, runtime.readable(message.strip()))
    try:
        readings = parse_readings(read_text(output), f"the output of `{command.name}`", command).by_id
    except PerfgateError as error:
        raise TrialFailure(tree, runtime.readable(str(error))) from None
    finally:
        printed.unlink(missing_ok=True)
    return {case_id.join(command.name, name): reading for name, reading in readings.items()}


def _place_of(tree: Tree, output: str) -> Path:
    name = os.path.normpath(output)
    return tree.root / name if name.startswith(("/", "../")) else make_room(tree.root, name)


def survey_program(pool: Pool, survey: Survey, command: Command) -> list[Found]:
    """This first run also pays for whatever the program compiles or tunes."""
    cases = []
    for case, reading in run_program(pool, survey.tree, command).items():
        fault = _fault(reading)
        outcome = "error" if fault and reading.outcome == "ok" else reading.outcome
        parameters = f"{command.run.strip()}, in {reading.unit or 's'}"
        cases.append(Found(case, command.name, outcome, fault, parameters, False, program=command, reading=reading))
    return cases


def _fault(reading: Reading) -> str:
    if reading.outcome != "ok":
        return reading.message or f"the program reports it as {reading.outcome}"
    unknown = f"its unit is {reading.unit}; say under `better` whether smaller or bigger is"
    return reading.fault or ("" if reading.better else unknown)


def measure_program(pool: Pool, trials: Sequence[Trial]) -> None:
    """Add a round to trials that share their trees and their program."""
    sides = list(zip(trials[0].trees, trials[0].programs, strict=True))
    started = time.monotonic()
    try:
        runs = {tree: run_program(pool, tree, command) for tree, command in pool.random.sample(sides, len(sides))}
    except TrialFailure as failure:
        for trial in trials:
            trial.failure = failure
        return
    for trial in trials:
        costs = []
        for tree in trial.trees:
            reading = runs[tree].get(trial.case)
            fault = (
                _fault(reading)
                if reading
                else "the program printed it once and not again; give cases names that never vary"
            )
            if reading and not fault:
                costs.append(reading.cost(reading.value))
            else:
                trial.failure = TrialFailure(tree, fault)
        if not trial.failure:
            ratio = math.log(costs[-1] / costs[0])
            trial.series["time"].rounds.append(Round(costs[0], costs[-1], ratio, ratio))
            trial.round_seconds = (time.monotonic() - started) / len(trials)
