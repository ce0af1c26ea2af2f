"""Counts the gate's false alarms and catches on this machine, from real runs of `perfgate check`.

A trial is a suite, with any of +edited, +slowed and +busy, followed by =RUNS. `edited` makes a harmless edit after
which all code counts as changed, and `busy` runs a spinning process beside the gate.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

import gates
import perfgate
from perfgate.report.calibration import rate
from suites import SUITES, change, edit_harmlessly


@dataclass
class Run:
    trial: str
    slowed: list[int]
    flagged: list[int]
    seconds: float
    incomplete: bool = False
    changes: Sequence[float | None] = ()  # by case, as measured
    cycles: Sequence[float] = ()  # each GPU case's time, in cycles of the GPU's clock
    gate: str = "this"
    undecided: int = 0
    gains: Sequence[int] = ()  # the cases that were called `faster`
    times: Sequence[float | None] = ()


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def run_trial(trial: str, earlier: Sequence[Run], gate: Path) -> Run:
    name, *conditions = trial.split("+")
    suite = SUITES[name]
    extra = dict.fromkeys(suite.slowed, suite.slowdown) if "slowed" in conditions else {}
    if name == "gpu" and extra:
        known = [run.cycles for run in earlier if run.trial == "gpu"]
        if not known:
            raise SystemExit("run the trial `gpu` first: its times say how many cycles the slowdown is")
        extra = {case: round(share * median(run[case] for run in known)) for case, share in extra.items()}
    with tempfile.TemporaryDirectory() as folder, busy_process() if "busy" in conditions else contextlib.nullcontext():
        suite.create(Path(folder))
        change(Path(folder), extra)
        if "edited" in conditions:
            edit_harmlessly(Path(folder), suite.module)
        checked = gates.check(gate, Path(folder))
    result = checked.result
    if errors := [problem.message for problem in result.problems] + [
        c.message for c in result.cases if c.change is None
    ]:
        raise SystemExit(f"{trial} does not run here: {errors[0]}")
    hertz = 1e6 * float(result.environment.get("gpu_max_clock", "0").split()[0])
    return Run(
        trial,
        slowed=list(extra),
        flagged=[number for number, case in enumerate(result.cases) if case.verdict == "slower"],
        seconds=checked.seconds,
        incomplete=perfgate.status_of(result) is perfgate.Status.INCOMPLETE,
        changes=[case.change for case in result.cases],
        cycles=[hertz * (case.metrics["time"].before or 0) for case in result.cases if hertz],
        gate=gates.name_of(gate),
        undecided=sum(case.verdict == "inconclusive" for case in result.cases),
        gains=[number for number, case in enumerate(result.cases) if case.verdict == "faster"],
        times=[case.metrics["time"].after for case in result.cases],
    )


def print_table(runs: Sequence[Run]) -> None:
    counted = ["slowdowns caught", "median change", "runs with a false alarm", "runs with a false `faster`"]
    counted += ["inconclusive cases", "incomplete runs", "median s", "most s"]
    print(f"| trial | gate | {' | '.join(counted)} |\n| --- | --- |{' ---: |' * len(counted)}")
    for trial, gate in dict.fromkeys((run.trial, run.gate) for run in runs):
        own = [run for run in runs if (run.trial, run.gate) == (trial, gate)]
        planted = [(run, case) for run in own for case in run.slowed]
        caught = rate(sum(case in run.flagged for run, case in planted), len(planted)) if planted else ""
        changes = [run.changes[case] or 0 for run, case in planted if run.changes]
        exposed = [run for run in own if len(run.slowed) != len(run.changes)]  # some case is as it was
        alarms = rate(sum(bool({*run.flagged} - {*run.slowed}) for run in exposed), len(exposed)) if exposed else ""
        seconds = [run.seconds for run in own]
        cells = [trial, gate, caught, f"{median(changes):+.1%}" if changes else "", alarms]
        cells.append(rate(sum(bool(run.gains) for run in own), len(own)))
        cases = sum(len(run.changes) for run in own)
        cells.append(rate(sum(run.undecided for run in own), cases) if cases else "")
        cells += [str(sum(run.incomplete for run in own)), f"{median(seconds):.1f}", f"{max(seconds):.1f}"]
        print(f"| {' | '.join(cells)} |")


def parse_arguments(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, list[str], list[Run]]:
    """The options; the trials, once for each run; and the runs that the log holds."""
    parser.add_argument("trials", nargs="*", metavar="TRIAL=RUNS")
    parser.add_argument("--log", type=Path, metavar="FILE", help="Keeps every run, so that counts add up over calls.")
    options = parser.parse_args()
    wanted = (trial.partition("=") for trial in options.trials)
    lines = options.log.read_text().splitlines() if options.log and options.log.exists() else []
    trials = [name for name, _, count in wanted for _ in range(int(count or 1))]
    return options, trials, [Run(**json.loads(line)) for line in lines]


def record(run: Run, log: Path | None) -> Run:
    if log:
        with log.open("a") as file:
            file.write(json.dumps(asdict(run)) + "\n")
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=f"{__doc__} Suites: {', '.join(SUITES)}.")
    gates.add_option(parser)
    options, trials, runs = parse_arguments(parser)
    for trial in trials:
        for gate in filter(None, [gates.THIS, options.beside]):
            runs.append(record(run_trial(trial, runs, gate), options.log))
    print_table(runs)


if __name__ == "__main__":
    main()
