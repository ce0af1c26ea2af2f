"""Benchmark programs in any language. A worker is one run of each, whose output holds all its cases' figures."""

from __future__ import annotations

import contextlib
import os
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from perfgate.engine.interfaces import Contention, Lane, Pending, Sampler, SamplerError, Slice, Warmth
from perfgate.errors import PerfgateError
from perfgate.host import process
from perfgate.host.clock import Clock, OutOfTime
from perfgate.host.clones import Cloner
from perfgate.host.confinement import make_room
from perfgate.host.forecast import Forecast
from perfgate.host.sampling import tally_of
from perfgate.host.trees import Tree
from perfgate.importers.formats import parse_readings
from perfgate.model import case_id
from perfgate.model.config import CONFIG_FILE, Command
from perfgate.model.evidence import SurveyedCase
from perfgate.model.files import read_text
from perfgate.model.reading import Reading
from perfgate.model.result import Part
from perfgate.sources.runtime import Runtime
from perfgate.sources.survey import Survey
from perfgate.wire.cases import MeterName, Timer
from perfgate.wire.protocol import View
from perfgate.wire.samples import AddressSamples


class ProgramSource:
    def __init__(
        self,
        runtime: Runtime,
        clock: Clock,
        survey: Survey,
        versions: Mapping[str, Sequence[Command]],
        selects: Callable[[str], bool],
    ) -> None:
        """`versions` holds, by name, the commands to try on this tree. The first that works is used."""
        self._runtime, self._clock, self._survey = runtime, clock, survey
        self._versions, self._selects = versions, selects
        self._cloner = Cloner(survey.tree, runtime.scratch)
        self._chosen: dict[str, Command] = {}
        self._failures: dict[str, SamplerError] = {}
        self._seconds: dict[str, float] = {}  # of each program's first run
        self._tallies: dict[str, AddressSamples | None] = {}
        self.libraries: list[str] = []  # the project's programs and libraries in which samples have fallen

    def collect(self) -> list[str]:
        return list(self._versions)

    def holds(self, test: str) -> bool:
        return test in self._versions

    def survey(self, tests: Sequence[str], wanted: Callable[[str], bool], forecast: Forecast) -> None:
        """This first run also pays for whatever a program compiles or tunes."""
        survey = self._survey
        for name in tests:
            forecast.doing(name)
            try:
                cases = self._first_that_works(self._versions[name])
                survey.cases |= {case.id: case for case in cases if wanted(case.id) and self._selects(case.id)}
            except SamplerError as error:
                if any(command.name == name for command in survey.tree.config.commands):  # or it is simply new
                    survey.cut_short[name] = SurveyedCase(name, name, "error", str(error))
            except OutOfTime:
                survey.cut_short[name] = SurveyedCase(name, name, "unreached")
            survey.visited.add(name)
            forecast.done(1)

    def open(self, tests: Sequence[str], lane: Lane) -> Sampler:
        clone = self._cloner.clone()
        return _Runs(
            lambda name: self._run_again(clone, name),
            lambda name: self._sample(clone, name),
            clone.side,
            lambda: self._cloner.discard(clone),
        )

    def close(self) -> None:
        """Nothing outlasts a program's run."""

    def _first_that_works(self, versions: Sequence[Command]) -> list[SurveyedCase]:
        for command in versions:
            started = time.monotonic()
            try:
                readings = self._run(self._survey.tree, command)
            except SamplerError:
                if command == versions[-1]:
                    raise
                continue
            self._chosen[command.name], self._seconds[command.name] = command, time.monotonic() - started
            each = self._seconds[command.name] / max(len(readings), 1)
            return [_found(case, command, reading, each) for case, reading in readings.items()]
        return []

    def _sample(self, clone: Tree, name: str) -> AddressSamples | None:
        """One run serves all the program's cases. None if it runs no machine code of the project's."""
        if name not in self._tallies:
            tree = self._survey.tree
            sampled = tally_of(lambda: self._run_again(clone, name), self._seconds[name])
            hits = [replace(hit, file=clone.counterpart(hit.file, tree)) for hit in sampled.hits]
            own = {hit.file for hit in hits if hit.file.startswith((f"{tree.root}/", f"{tree.site}/"))}
            own = set(filter(os.path.isfile, own))  # it may have built some for itself, in the clone
            self.libraries = sorted({*self.libraries, *own})
            self._tallies[name] = replace(sampled, hits=hits) if own or sampled.obstacle else None
        return self._tallies[name]

    def _run_again(self, tree: Tree, name: str) -> dict[str, Reading]:
        """One failure stands for all the program's cases."""
        if name not in self._failures:
            try:
                return self._run(tree, self._chosen[name])
            except SamplerError as error:
                self._failures[name] = error
        raise self._failures[name]

    def _run(self, tree: Tree, command: Command) -> dict[str, Reading]:
        """By case id."""
        runtime, clock, readable = self._runtime, self._clock, self._runtime.scratch.readable
        clock.check()
        if str(runtime.repository) in command.run.replace(runtime.python, ""):
            problem = "names your working tree, so both sides would run the same code; use relative paths"
            raise SamplerError(tree.side, f"`{command.name}` {problem}")
        printed = runtime.scratch.fresh("outputs")
        output = _place_of(tree, command.output) if command.output else printed
        output.unlink(missing_ok=True)  # or a program that writes nothing would repeat its last figures
        shell = ["bash", "-e", "-o", "pipefail", "-c", f"exec >{shlex.quote(str(printed))}\n{command.run}"]
        with contextlib.closing(process.Log(runtime.scratch.fresh("logs"))) as log:
            limit = min(clock.timeout, clock.remaining())
            status = process.run(shell, tree.root, runtime.program_environment(tree), log, limit)
            if status is None:
                clock.check()
            if status != 0:
                what = f"timed out after {limit:g} s" if status is None else process.describe_exit(status)
                message = f"`{command.run.strip()}` {what}; fix it, or its entry in {CONFIG_FILE}\n{log.tail(5)}"
                raise SamplerError(tree.side, readable(message.strip()))
        try:
            readings = parse_readings(read_text(output), f"the output of `{command.name}`", command).by_id
        except PerfgateError as error:
            raise SamplerError(tree.side, readable(str(error))) from None
        finally:
            printed.unlink(missing_ok=True)
        return {case_id.join(command.name, name): reading for name, reading in readings.items()}


class _Runs:
    """A sampler that runs each program once, at its turn in that program's first case."""

    def __init__(
        self,
        run: Callable[[str], dict[str, Reading]],
        sample: Callable[[str], AddressSamples | None],
        side: str,
        on_close: Callable[[], None],
    ) -> None:
        self._run, self._sample, self._side, self._on_close = run, sample, side, on_close
        self._readings: dict[str, dict[str, Reading]] = {}
        self._case: SurveyedCase

    def enter(self, case: SurveyedCase, patience: float) -> Pending[None]:
        self._case = case
        return lambda: None

    def warm(self, timer: Timer, device: str | None, expected: float) -> Warmth:
        return Warmth(expected, threaded=True, measures_itself=True, roams=True)

    def begin(self, meter: MeterName, device: str | None, core: int | None, placements: int) -> Pending[None]:
        return lambda: None

    def slice(self, work: Slice) -> Pending[float | None]:
        return self._figure

    def end(self) -> Pending[list[float]]:
        return lambda: [self._figure()]

    def contention(self) -> Contention:
        return Contention()

    def stall_share(self, meter: MeterName, device: str | None, expected: float) -> float:
        return 0.0

    def profile(self, view: View, calls: int, core: int | None) -> list[Part]:
        return []

    def sample(self, cost: float, least_calls: int, seconds: float, core: int | None) -> AddressSamples | None:
        return self._sample(self._case.test)

    def printed(self) -> int:
        return 0

    def close(self, gracefully: bool) -> Pending[None]:
        return self._on_close

    def _figure(self) -> float:
        program = self._case.test
        if program not in self._readings:
            self._readings[program] = self._run(program)
        reading = self._readings[program].get(self._case.id)
        if reading is None:
            raise SamplerError(
                self._side, "the program printed it once and not again", remedy="give cases names that never vary"
            )
        if fault := _fault(reading):
            raise SamplerError(self._side, fault)
        return reading.cost(reading.value)


def _place_of(tree: Tree, output: str) -> Path:
    name = os.path.normpath(output)
    return tree.root / name if name.startswith(("/", "../")) else make_room(tree.root, name)


def _found(case: str, command: Command, reading: Reading, seconds: float) -> SurveyedCase:
    fault, parameters = _fault(reading), f"{command.run.strip()}, in {reading.unit or 's'}"
    return SurveyedCase(
        case,
        command.name,
        "error" if fault and reading.outcome == "ok" else reading.outcome,
        fault,
        parameters=parameters,
        parameter_values=(parameters,),
        in_tree=False,
        checked=False,
        unit=reading.unit,
        bigger_is_better=reading.better == "bigger",
        resolution=reading.resolution,
        call_seconds=seconds,
    )


def _fault(reading: Reading) -> str:
    if reading.outcome != "ok":
        return reading.message or f"the program reports it as {reading.outcome}"
    unknown = f"its unit is {reading.unit}; say under `better` whether smaller or bigger is"
    return reading.fault or ("" if reading.better else unknown)


def versions_for(tree: Tree, after: Tree, base: Tree | None) -> dict[str, list[Command]]:
    """An edited command runs as the base had it, if that still works, so that the edit cannot hide a slowdown."""
    commands = [command for side in (base, after) if side for command in side.config.commands]
    versions = {}
    for name in dict.fromkeys(command.name for command in commands):
        own = [command for command in tree.config.commands if command.name == name]
        if tree is after:
            versions[name] = [command for command in commands if command.name == name] if own else []
        else:  # a new command is tried on the old code
            versions[name] = own or [command for command in after.config.commands if command.name == name]
    return versions
