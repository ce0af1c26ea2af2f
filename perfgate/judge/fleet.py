"""From the jobs' results to one for each runner. One that does not belong gives way to a problem that names it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeVar

import msgspec

from perfgate.judge.verdicts import ALL_SKIPPED
from perfgate.model.result import Accuracy, Case, Problem, Result, stand_in
from perfgate.model.warnings import ErrorBudgetNotShared, OtherBase, RunWarning, sentences

T = TypeVar("T")


def merge_results(
    results: Sequence[Result], commits: Collection[str] = (), attempt: int = 0, keep_earlier: bool = False
) -> list[Result]:
    """`commits` may have been measured; by default, the one that most jobs did.

    Every job must be from `attempt`, or from the latest that any job is, unless `keep_earlier`.
    """
    results = newest_attempts(results)
    attempt = 0 if keep_earlier else max([attempt, *(result.attempt for result in results)])
    measured = Counter(
        r.after_commit for r in sorted(results, key=lambda r: r.started or "", reverse=True) if r.after_commit
    )
    wanted = [commit for commit, _ in measured.most_common() if not commits or commit in commits] or list(commits)
    results = [_vetted(result, wanted[0] if wanted else None, attempt) for result in results]

    runners: dict[tuple[str, int], list[Result]] = {}
    for number, result in enumerate(results):
        runners.setdefault((result.runner, -1 if result.shard else number), []).append(result)
    merged = [_joined(shards) if shards[0].shard else shards[0] for shards in runners.values()]
    paired = [result for result in results if result.mode in ("base", "baselines") and result.cases]
    warnings = list(_other_bases(results))
    if sum(1 / max(result.jobs, 1) for result in paired) > 1.001:
        warnings.append(ErrorBudgetNotShared(len(paired)))
    if warnings:
        merged[0] = msgspec.structs.replace(merged[0], warnings=[*merged[0].warnings, *sentences(warnings)])
    return merged


def _other_bases(results: Sequence[Result]) -> Iterator[RunWarning]:
    based = [(result.job_name, result.before_commit) for result in results if result.mode == "base"]
    for usual, _ in Counter(commit for _, commit in based if commit).most_common(1):
        for job, commit in based:
            if commit and commit != usual:
                yield OtherBase(job, commit, usual)


def newest_attempts(results: Sequence[Result]) -> list[Result]:
    """A job that was run again replaces its earlier results."""

    def job(result: Result) -> tuple[str, int]:
        return result.runner, result.shard.index if result.shard else 0

    newest: dict[tuple[str, int], int] = {}
    for result in results:
        newest[job(result)] = max(newest.get(job(result), 0), result.attempt)
    return [result for result in results if result.attempt == newest[job(result)]]


def _vetted(result: Result, commit: str | None, attempt: int) -> Result:
    if commit and result.after_commit and result.after_commit != commit:
        reason = f"measured commit {result.after_commit[:7]}, not {commit[:7]}; check what its job checks out"
    elif 0 < result.attempt < attempt:
        reason = f"is from attempt {result.attempt} of this run, which is at attempt {attempt}; run all jobs again"
    else:
        return result
    refused = stand_in(result.runner, f"The result of {result.job_name} {reason}. It is left out.")
    refused.shard = result.shard and msgspec.structs.replace(result.shard, plan="")
    return refused


def _joined(shards: Sequence[Result]) -> Result:
    lead = max(shards, key=lambda result: len(result.cases))
    parts = [result.shard for result in shards if result.shard]
    count, present = max(part.count for part in parts), Counter(part.index for part in parts)
    problems = {(p.message, p.kind, p.report_only): p for result in shards for p in result.problems}
    messages = [
        f"Shard {index}/{count} of {lead.runner} sent no result; see its job's log, and run it again."
        for index in range(1, count + 1)
        if not present[index]
    ]
    if max(present.values()) > 1:
        messages.append(f"Two jobs of {lead.runner} ran the same shard; give each runner a name of its own.")
    if len({part.count for part in parts}) > 1 or len({part.plan for part in parts} - {""}) > 1:
        messages.append(
            f"The shards of {lead.runner} split the tests differently, so some may not have run; "
            "give them the same arguments and the same kind of machine."
        )
    runs = [result.accuracy for result in shards if result.accuracy]
    if runs and all(run.complete and not (run.passed or run.failed) for run in runs) and _total(runs).skipped:
        messages.append(ALL_SKIPPED)
    return msgspec.structs.replace(
        lead,
        shard=None,
        cases=[case for result in shards for case in result.cases],
        idle=lead.idle if all(result.idle for result in shards) else "",
        seconds=max((result.seconds for result in shards if result.seconds), default=None),
        accuracy=_total(runs) if runs else None,
        problems=[*problems.values(), *(Problem(message, "incomplete") for message in messages)],
        loosened=_distinct(result.loosened for result in shards),
        warnings=_distinct(result.warnings for result in shards),
    )


def _total(runs: Sequence[Accuracy]) -> Accuracy:
    return Accuracy(
        sum(run.passed for run in runs),
        sum(run.failed for run in runs),
        sum(run.skipped for run in runs),
        [test for run in runs for test in run.failures],
        complete=all(run.complete for run in runs),
        report_only=all(run.report_only for run in runs),
    )


def _distinct(lists: Iterable[list[T]]) -> list[T]:
    return list(dict.fromkeys(item for items in lists for item in items))


def accept_slowdowns(result: Result, reason: str) -> Result:
    """And changed results, and benchmarks that were edited beyond comparing. Whatever else fails still does."""
    replace = msgspec.structs.replace
    if not has_slowdown(result):
        return result
    return replace(
        result,
        cases=[_accepted(case) for case in result.cases],
        problems=[replace(p, report_only=True) if p.kind in ("slower", "changed") else p for p in result.problems],
        loosened=[*result.loosened, reason],
    )


def has_slowdown(result: Result) -> bool:
    verdicts = [*(case.verdict for case in result.cases), *(problem.kind for problem in result.problems)]
    return bool({"slower", "changed"} & {*verdicts}) or any(
        _is_beyond_comparing(case) or case.changed for case in result.cases
    )


def _is_beyond_comparing(case: Case) -> bool:
    return case.verdict == "incomparable" and case.incomplete and case.new_work


def _accepted(case: Case) -> Case:
    replace = msgspec.structs.replace
    if case.changed:
        case = replace(case, change_accepted=True)
    if _is_beyond_comparing(case):
        return replace(case, incomplete=False, reason="accepted")
    if case.verdict != "slower":
        return case
    metrics = {name: replace(m, verdict="accepted") if m.verdict == "slower" else m for name, m in case.metrics.items()}
    return replace(case, verdict="accepted", metrics=metrics)
