"""What the committed baselines add to a case's record: acceptance, stored verdicts, the committed number."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from perfgate.gate.conclude import skipped_now
from perfgate.judge.stored import accepts, judge_stored, tolerance
from perfgate.judge.verdicts import combine
from perfgate.model.baseline import Entries, Entry
from perfgate.model.result import Case, Machine, Result


def apply_acceptance(case: Case, changed_entries: Sequence[Entry]) -> None:
    """`changed_entries` are the case's baselines that this change commits."""
    if case.verdict != "slower":
        return
    for name, metric in case.metrics.items():
        if metric.verdict == "slower":
            recorded = [entry.accepted[name] for entry in changed_entries if name in entry.accepted]
            if any(accepts(entry, name, metric) for entry in changed_entries):
                metric.verdict = "accepted"
            elif recorded:
                case.notes.append(f"the new baseline accepts {max(recorded):+.1%}, and the slowdown is clearly more")
    case.verdict = combine(case.metrics)


def apply_entry(case: Case, entry: Entry | None, machine: Machine, stored: bool) -> None:
    """`entry` is this machine's own baseline of the case."""
    if entry is None:
        return
    if case.edit == "removed" or case.verdict == "removed":
        case.incomplete = True
        case.message = "it is gone, and a baseline still lists it; run `perfgate update-baselines` to drop that"
    elif stored and case.verdict == "skipped":
        case.incomplete, case.message = True, skipped_now(case.message)
    if not case.metrics or (case.incomplete and case.verdict == "inconclusive"):
        return
    same_hardware = entry.measured.hardware == machine.hardware(case.timer) and entry.timer == case.timer
    if same_hardware:
        case.baseline = entry.time
    if stored and same_hardware:
        case.metrics = judge_stored(case, entry)
        case.verdict, case.change = combine(case.metrics), case.metrics["time"].change
        if case.metrics["time"].verdict == "inconclusive":
            case.notes.append("its reference has moved with it, which points to the machine and not the code")
    elif stored:
        case.verdict = "incomparable"
        case.message = (
            f"its baseline is from other hardware or another timer ({entry.measured.hardware}, {entry.timer})"
        )


def baseline_warnings(result: Result, entries: Entries) -> Iterator[str]:
    shown = [(case, entries[case.id]) for case in result.cases if case.baseline]
    far = [case for case, entry in shown if result.mode == "base" and _is_far(case, entry)]
    if far:
        distance = (far[0].metrics["time"].before or 0) / (far[0].baseline or 1) - 1
        others = f", and {len(far) - 1} more cases are far from theirs" if len(far) > 1 else ""
        yield (
            f"The base is already {distance:+.0%} from the committed baseline of {far[0].id}{others}. "
            "This change did not cause that: `perfgate check` without --base tells creep from a changed machine."
        )
    differences = {
        f"{key} {value} → {result.environment[key]}"
        for _, entry in shown
        for key, value in entry.measured.environment.items()
        if result.environment.get(key, value) != value
    }
    if differences:
        yield f"Changed since the baselines were measured: {'; '.join(sorted(differences))}."


def _is_far(case: Case, entry: Entry) -> bool:
    time = case.metrics["time"]
    allowed = 1 + tolerance(entry, "time", time)
    # An entry that this change commits describes the after side.
    return bool(time.before) and all(
        not 1 / allowed <= (t or 0) / entry.time <= allowed for t in (time.before, time.after)
    )
