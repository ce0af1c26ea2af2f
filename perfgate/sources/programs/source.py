"""Benchmark programs in any language. A worker is one run of each, whose output holds its cases' figures."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from perfgate.engine.interfaces import Lane, Sampler, SamplerError
from perfgate.host.clock import Clock, OutOfTime
from perfgate.host.clones import Cloner
from perfgate.host.forecast import Forecast
from perfgate.host.reads import Reads
from perfgate.host.sampling import tally_of
from perfgate.host.trees import Tree, is_machine_code
from perfgate.model import case_id
from perfgate.model.config import Command
from perfgate.model.evidence import SurveyedCase
from perfgate.model.reading import Reading
from perfgate.sources.programs.program import Program
from perfgate.sources.programs.sampler import Runs, fault_of
from perfgate.sources.runtime import Runtime
from perfgate.sources.survey import Survey
from perfgate.wire.samples import AddressSamples
from perfgate.wire.traps import LOG_VARIABLE, Logged, parse_log


class Watched(NamedTuple):
    read: list[str]  # the tree's files
    logged: Logged


class ProgramSource:
    def __init__(
        self,
        runtime: Runtime,
        clock: Clock,
        survey: Survey,
        versions: Mapping[str, Sequence[Command]],
        selectors: Collection[str],
        selects: Callable[[str], bool],
    ) -> None:
        """`versions` holds, by name, the commands to try on this tree. The first that works is used."""
        self._runtime, self._clock, self._survey = runtime, clock, survey
        self._versions, self._selectors, self._selects = versions, selectors, selects
        self._cloner = Cloner(survey.tree, runtime.scratch)
        self._programs: dict[str, Program] = {}
        self._tallies: dict[str, AddressSamples | None] = {}  # by case
        self._watched: dict[tuple[str, str], Watched] = {}  # by program and agent, if it has run whole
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
        return self.open_with({}, tests, lane)

    def open_with(self, layout: Mapping[str, Path], tests: Sequence[str], lane: Lane) -> Sampler:
        clone = self._cloner.clone(layout)
        return Runs(
            lambda name: self._programs[name].run_again(clone, case_id.named_in(tests, name)),
            lambda case: self._sample(clone, case),
            clone.side,
            lambda: self._cloner.discard(clone),
        )

    def watch(self, case: SurveyedCase, trap_agent: str) -> Watched | None:
        """One run for that case. None if it fails."""
        if whole := self._watched.get((case.test, trap_agent)):
            return whole
        program, clone, log = self._programs[case.test], self._cloner.clone(), self._runtime.scratch.fresh("logs")
        log.touch()
        try:
            reads = Reads(clone)
            variables = {"LD_PRELOAD": trap_agent, LOG_VARIABLE: str(log)} if trap_agent else {}
            readings = program.run(clone, [case.id], variables)
            read = [clone.counterpart(file, self._survey.tree) for file in reads.files()]
            watched = Watched(read, parse_log(log.read_text(errors="surrogateescape")))
            if readings.keys() == program.cases:
                self._watched[case.test, trap_agent] = watched
            return watched
        except SamplerError:
            return None
        finally:
            self._cloner.discard(clone)

    @property
    def is_cloned(self) -> bool:
        return self._cloner.can_clone

    @property
    def machine_code(self) -> list[str]:
        """What the survey was seen to read, or else all that the build has made."""
        tree = self._survey.tree
        made = (tree.built_in / name for name in tree.made)
        files = map(Path, self._survey.trace.read) if self._survey.trace.read else made
        return [str(file) for file in files if not file.is_symlink() and is_machine_code(file)]

    def close(self) -> None:
        """Nothing outlasts a program's run."""

    def _first_that_works(self, versions: Sequence[Command]) -> list[SurveyedCase]:
        for command in versions:
            program, started = Program(command, self._runtime, self._clock), time.monotonic()
            try:
                readings = program.run(self._survey.tree, case_id.named_in(self._selectors, command.name))
            except SamplerError:
                if command == versions[-1]:
                    raise
                continue
            self._programs[command.name] = program
            each = (time.monotonic() - started) / max(len(readings), 1)
            return [_found(case, command, reading, each) for case, reading in readings.items()]
        return []

    def _sample(self, clone: Tree, case: SurveyedCase) -> AddressSamples | None:
        """A run serves all the cases that it cannot leave out. None if it runs no machine code of the project's."""
        if case.id not in self._tallies:
            tree, program, ran = self._survey.tree, self._programs[case.test], dict[str, Reading]()
            seconds = case.call_seconds * (1 if program.may_filter else len(program.cases))
            sampled = tally_of(lambda: ran.update(program.run_again(clone, [case.id])), seconds)
            hits = [replace(hit, file=clone.counterpart(hit.file, tree)) for hit in sampled.hits]
            own = {hit.file for hit in hits if hit.file.startswith((f"{tree.root}/", f"{tree.site}/"))}
            own = set(filter(os.path.isfile, own))  # it may have built some for itself, in the clone
            self.libraries = sorted({*self.libraries, *own})
            found = replace(sampled, hits=hits) if own or sampled.obstacle else None
            self._tallies = dict.fromkeys([case.id, *ran], found) | self._tallies
        return self._tallies[case.id]


def _found(case: str, command: Command, reading: Reading, seconds: float) -> SurveyedCase:
    fault, parameters = fault_of(reading), f"{command.run.strip()}, in {reading.unit or 's'}"
    return SurveyedCase(
        case,
        command.name,
        "error" if fault and reading.outcome == "ok" else reading.outcome,
        fault,
        parameters=parameters,
        parameter_values=(parameters,),
        in_tree=False,
        of_program=True,
        extra={"label": reading.label} if reading.label else {},
        checked=False,
        unit=reading.unit,
        bigger_is_better=reading.better == "bigger",
        resolution=reading.resolution,
        call_seconds=seconds,
    )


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
