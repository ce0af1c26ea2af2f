"""Running one benchmark program, for only the cases that are wanted where its own filter allows."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from perfgate.engine.interfaces import SamplerError
from perfgate.errors import PerfgateError
from perfgate.host import process
from perfgate.host.clock import Clock
from perfgate.host.confinement import make_room
from perfgate.host.trees import Tree
from perfgate.importers.formats import parse_readings
from perfgate.model import case_id
from perfgate.model.config import CONFIG_FILE, Command
from perfgate.model.files import read_text
from perfgate.model.reading import Reading
from perfgate.sources.programs.filters import filter_for, runs_for
from perfgate.sources.runtime import Runtime

Readings = dict[str, Reading]  # by case id


class Program:
    def __init__(self, command: Command, runtime: Runtime, clock: Clock) -> None:
        self._command, self._runtime, self._clock = command, runtime, clock
        self._format = command.format or ("google-benchmark" if "--benchmark_" in command.run else "")
        self._failure: SamplerError | None = None
        self.cases: set[str] = set()  # that a run with no filter has shown
        self.may_filter = True  # until its filter has failed, or has let all through

    def run(self, tree: Tree, wanted: Sequence[str], variables: Mapping[str, str] | None = None) -> Readings:
        """It runs whole if none are `wanted`, or if its filter does not give those."""
        if wanted and self.may_filter and set(wanted) != self.cases:
            with contextlib.suppress(SamplerError):
                readings = self._run_filtered(tree, wanted, variables or {})
                if readings.keys() >= set(wanted):
                    self.may_filter = readings.keys() != self.cases or len(wanted) > 1
                    return readings
            self.may_filter = False
        readings = self._run(tree, [], variables or {})
        self.cases = set(readings)
        return readings

    def run_again(self, tree: Tree, wanted: Sequence[str]) -> Readings:
        """One failure stands for all its cases, but for one in a layout that the gate has made."""
        if self._failure:
            raise self._failure
        try:
            return self.run(tree, wanted)
        except SamplerError as error:
            self._failure = None if tree.is_relinked else error
            raise

    def _run_filtered(self, tree: Tree, wanted: Sequence[str], variables: Mapping[str, str]) -> Readings:
        readings: Readings = {}
        for cases in runs_for(self._format, wanted):
            if readings.keys() >= set(cases):
                continue
            own = filter_for(self._format, [case.partition("::")[2] for case in cases])
            readings = self._run(tree, own.arguments, {**own.variables, **variables}) | readings
            if not readings.keys() >= set(cases):
                break
        return readings

    def _run(self, tree: Tree, arguments: Sequence[str], variables: Mapping[str, str]) -> Readings:
        command, runtime, clock, readable = self._command, self._runtime, self._clock, self._runtime.scratch.readable
        clock.check()
        if str(runtime.repository) in command.run.replace(runtime.python, ""):
            problem = "names your working tree, so both sides would run the same code; use relative paths"
            raise SamplerError(tree.side, f"`{command.name}` {problem}")
        printed = runtime.scratch.fresh("outputs")
        output = _place_of(tree, command.output) if command.output else printed
        output.unlink(missing_ok=True)  # or a program that writes nothing would repeat its last figures
        script = f"exec >{shlex.quote(str(printed))}\n{command.run}"
        shell = ["bash", "-e", "-o", "pipefail", "-c", script, "bash", *arguments]
        with contextlib.closing(process.Log(runtime.scratch.fresh("logs"))) as log:
            limit = min(clock.timeout, clock.remaining())
            status = process.run(shell, tree.root, {**runtime.program_environment(tree), **variables}, log, limit)
            if status is None:
                clock.check()
            if status != 0:
                what = f"timed out after {limit:g} s" if status is None else process.describe_exit(status)
                said = log.tail(5) or "\n".join(printed.read_text(errors="replace")[-1000:].splitlines()[-5:])
                message = f"`{command.run.strip()}` {what}; fix it, or its entry in {CONFIG_FILE}\n{said}"
                raise SamplerError(tree.side, readable(message.strip()))
        try:
            readings = parse_readings(read_text(output), f"the output of `{command.name}`", command)
        except PerfgateError as error:
            raise SamplerError(tree.side, readable(str(error))) from None
        finally:
            printed.unlink(missing_ok=True)
        self._format = readings.harness
        return {case_id.join(command.name, name): reading for name, reading in readings.by_id.items()}


def _place_of(tree: Tree, output: str) -> Path:
    name = os.path.normpath(output)
    return tree.root / name if name.startswith(("/", "../")) else make_room(tree.root, name)
