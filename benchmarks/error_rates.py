"""Counts the gate's false alarms and catches on this machine, from real runs of `perfgate check`.

A trial is SUITE, SUITE+slowed or SUITE+slowed+busy, followed by =RUNS. `busy` runs a spinning process beside the gate.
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

import perfgate
from perfgate.report.calibration import rate
from suites import SUITES, change


@dataclass
class Run:
    trial: str
    slowed: list[int]
    flagged: list[int]
    seconds: float
    incomplete: bool = False
    changes: Sequence[float | None] = ()  # by case, as measured
    cycles: Sequence[float] = ()  # each GPU case's time, in cycles of the GPU's clock


@contextlib.contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def run_trial(trial: str, earlier: Sequence[Run]) -> Run:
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
        result = perfgate.check(perfgate.Options(base="HEAD", folder=Path(folder)))
    if errors := [problem.message for problem in result.problems] + [
        c.message for c in result.cases if c.change is None
    ]:
        raise SystemExit(f"{trial} does not run here: {errors[0]}")
    hertz = 1e6 * float(result.environment.get("gpu_max_clock", "0").split()[0])
    return Run(
        trial,
        slowed=list(extra),
        flagged=[number for number, case in enumerate(result.cases) if case.verdict == "slower"],
        seconds=result.seconds or 0,
        incomplete=perfgate.status_of(result) is perfgate.Status.INCOMPLETE,
        changes=[case.change for case in result.cases],
        cycles=[hertz * (case.metrics["time"].before or 0) for case in result.cases if hertz],
    )


def print_table(runs: Sequence[Run]) -> None:
    print("| trial | slowdowns caught | median change | runs with a false alarm | incomplete | median s | most s |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for trial in dict.fromkeys(run.trial for run in runs):
        own = [run for run in runs if run.trial == trial]
        planted = [(run, case) for run in own for case in run.slowed]
        caught = rate(sum(case in run.flagged for run, case in planted), len(planted)) if planted else ""
        changes = [run.changes[case] or 0 for run, case in planted if run.changes]
        exposed = [run for run in own if len(run.slowed) != len(run.changes)]  # some case is as it was
        alarms = rate(sum(bool({*run.flagged} - {*run.slowed}) for run in exposed), len(exposed)) if exposed else ""
        seconds = [run.seconds for run in own]
        cells = [trial, caught, f"{median(changes):+.1%}" if changes else "", alarms]
        cells += [str(sum(run.incomplete for run in own)), f"{median(seconds):.0f}", f"{max(seconds):.0f}"]
        print(f"| {' | '.join(cells)} |")


def parse_arguments(description: str | None) -> tuple[list[str], Path | None, list[Run]]:
    """The trials, once for each run; the log; and the runs that it holds."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("trials", nargs="*", metavar="TRIAL=RUNS")
    parser.add_argument("--log", type=Path, metavar="FILE", help="Keeps every run, so that counts add up over calls.")
    options = parser.parse_args()
    wanted = (trial.partition("=") for trial in options.trials)
    lines = options.log.read_text().splitlines() if options.log and options.log.exists() else []
    trials = [name for name, _, count in wanted for _ in range(int(count or 1))]
    return trials, options.log, [Run(**json.loads(line)) for line in lines]


def record(run: Run, log: Path | None) -> Run:
    if log:
        with log.open("a") as file:
            file.write(json.dumps(asdict(run)) + "\n")
    return run


def main() -> None:
    trials, log, runs = parse_arguments(f"{__doc__} Suites: {', '.join(SUITES)}.")
    for trial in trials:
        runs.append(record(run_trial(trial, runs), log))
    print_table(runs)


if __name__ == "__main__":
    main()
