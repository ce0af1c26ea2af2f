"""`perfgate calibrate`: the gate's error rates on this runner, with this suite."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median

from perfgate.commands.bench import Bench
from perfgate.commands.options import Options
from perfgate.commands.pipeline import Pipeline
from perfgate.engine.trial import Trial
from perfgate.errors import PerfgateError
from perfgate.host.conditions import Watch
from perfgate.model.calibration import Calibration, Catches, Resolution
from perfgate.model.files import FORMAT
from perfgate.model.metrics import TIME
from perfgate.model.result import Case, Metric, MetricName
from perfgate.progress import Progress
from perfgate.stats.estimates import estimate, robust_spread
from perfgate.stats.resolution import smallest_detectable
from perfgate.stats.rule import MARGIN, Rule

RUNS = 5
SLOWDOWNS = (0.03, 0.05, 0.10)
_UNSTABLE = 2.5  # thresholds: with the default one, a case should resolve 5%


def calibrate(
    options: Options | None = None,
    progress: Progress | None = None,
    runs: int = RUNS,
    slowdowns: Sequence[float] = SLOWDOWNS,
) -> Calibration:
    """Check two separate checkouts of the working tree against each other, as they are and with known slowdowns."""
    if runs < 1:
        raise PerfgateError(f"--runs must be 1 or more, not {runs}")
    bench = Bench(options or Options(), progress)
    watch = Watch(bench.gpus.ids[:1])
    found = Calibration(FORMAT, bench.runner, bench.machine, 0, 0, [], [], [], [])
    with bench.open() as after:
        watch.look_for_others()
        before = bench.snapshot(None, "before")
        if failure := bench.build(after) or bench.build(before):
            found.problems.append(f"The working tree {failure}")
            return found
        pipeline = Pipeline.between(bench, before, after)
        found.problems += pipeline.obstacles()
        identical = _run_identical(bench, pipeline, runs, found, watch)
        for slowdown in slowdowns if identical else ():
            _run_slowed(bench, pipeline, slowdown, found)
    bench.progress.stage("Working out what each case can resolve")
    found.cases = _resolutions(identical, bench.options.jobs)
    found.advice = watch.advice()
    if bench.clock.overdue():
        found.problems.append(
            f"The budget ran out after {found.runs} of {runs} runs on identical code; raise --budget."
        )
    elif not found.cases and not found.problems:
        found.problems.append("Nothing was measured: every case was skipped.")
    return found


def _run_identical(bench: Bench, pipeline: Pipeline, runs: int, found: Calibration, watch: Watch) -> list[Case]:
    measured, seconds = [], []
    for number in range(1, runs + 1):
        bench.progress.stage(f"Identical code, run {number} of {runs}")
        started = bench.clock.elapsed()
        cases = pipeline.run(pipeline.ids, Progress())
        if bench.clock.overdue():
            break
        seconds.append(bench.clock.elapsed() - started)
        broken = (f"{case.id}: {case.message}" for case in cases if case.verdict in ("wrong", "error"))
        found.problems += [problem for problem in broken if problem not in found.problems]
        if not (cases := [case for case in cases if case.change is not None]):
            break
        found.runs += 1
        found.false_alarms += any(case.verdict == "slower" for case in cases)
        measured += cases
        if number in (runs // 2, runs):
            watch.look_for_others()
    found.seconds = median(seconds or [0])
    return measured


def _run_slowed(bench: Bench, pipeline: Pipeline, slowdown: float, found: Calibration) -> None:
    def handicap(trial: Trial) -> None:
        trial.handicap = slowdown
        trial.series = {TIME.name: trial.series[TIME.name]}  # only the time is counted

    bench.progress.stage(f"Every case made {slowdown * 100:g}% slower")
    cases = pipeline.run(pipeline.ids, Progress(), handicap)
    times = [case.metrics[TIME.name] for case in cases if case.change is not None]
    due = [time for time in times if slowdown > (time.threshold or 0)]
    if due and not bench.clock.overdue():
        found.catches.append(Catches(slowdown, sum(time.verdict == "slower" for time in due), len(due)))


def _resolutions(cases: Sequence[Case], jobs: int) -> list[Resolution]:
    runs: dict[tuple[str, MetricName], list[Metric]] = {}
    for case in cases:
        for name, metric in case.metrics.items():
            if metric.rounds:
                runs.setdefault((case.id, name), []).append(metric)
    return [resolve(*key, metrics, Rule(jobs, family=len(runs))) for key, metrics in runs.items()]


def resolve(case: str, name: MetricName, runs: Sequence[Metric], rule: Rule) -> Resolution:
    """From one metric's runs on identical code."""
    ratios = [ratio for metric in runs for ratio in metric.rounds]
    one_workers = [ratio / math.sqrt(2) for ratio in ratios]  # each ratio holds the noise of two
    threshold = max(metric.threshold or 0 for metric in runs)
    found = Resolution(
        case,
        name,
        time=median(metric.after or 0 for metric in runs),
        threshold=threshold,
        noise=robust_spread(ratios),
        detectable=smallest_detectable(one_workers, threshold, rule),
        false_verdicts=sum(metric.verdict in ("slower", "faster") for metric in runs),
        inconclusive=sum(metric.verdict == "inconclusive" for metric in runs),
    )
    bias, low, high = estimate(ratios[:: 1 + len(ratios) // 200])
    if max(low, -high) > 2 * MARGIN * math.log1p(threshold):
        found.unstable = (
            f"two checkouts of the same code differ by {math.expm1(bias):+.1%}; "
            "look for a build that is not reproducible, or tuning that does not always choose alike"
        )
    elif found.false_verdicts:
        found.unstable = f"identical code was called slower or faster in {found.false_verdicts} of {len(runs)} runs"
    elif found.detectable is None or found.detectable > _UNSTABLE * threshold:
        found.unstable = (
            f"it varies by {found.noise:.1%} from one pair of workers to the next; "
            "give it more work a call, the same work in every process, or a threshold= of its own"
        )
    return found
