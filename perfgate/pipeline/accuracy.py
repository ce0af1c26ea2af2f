"""A check's accuracy tests: all their runs as one outcome, and whether skipping has emptied it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from perfgate.host.trees import Tree
from perfgate.judge.verdicts import ALL_SKIPPED
from perfgate.model import case_id, warnings, words
from perfgate.model.result import Accuracy
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.settings import Settings
from perfgate.sources.accuracy import AccuracyRun, run_accuracy


class AccuracyTests:
    def __init__(self, context: RunContext, settings: Settings, after: Tree, base: Tree | None) -> None:
        """`base` is built."""
        self._context, self._settings, self._after, self._base = context, settings, after, base
        self._run = AccuracyRun()
        self._done: list[list[str]] = []
        self._timeout = context.options.timeout or context.config.timeout

    def run(self, only: Sequence[str] | None) -> None:
        context, run, skipped_earlier = self._context, self._run, self._run.never_ran
        due = [arguments for arguments in self._settings.accuracy_runs(only) if arguments not in self._done]
        for arguments in due:
            context.lock_gpus()
            context.progress.stage("Running the accuracy tests")
            run_accuracy(
                context.runtime, self._after, arguments, context.gpus.ids, self._timeout, run, context.options.part
            )
            self._done.append(arguments)
        earlier = self._run_before(run.never_ran - skipped_earlier)
        if earlier.broke_off:
            run.problems.append(
                f"Accuracy tests are skipped, and it is unknown whether they ran before: {earlier.broke_off}"
            )
        if lost := sorted(earlier.passed):
            run.problems.append(
                f"Accuracy tests ran before this change and are skipped now: {words.listed(lost, 3)}. "
                "Let them run, or delete them."
            )
        whole = self._done and all(arguments in self._done for arguments in self._settings.accuracy_runs())
        if whole and run.skipped and not (run.passed or run.failed or run.elsewhere or run.problems):
            run.problems.append(ALL_SKIPPED)
        if run.failed and run.spread:
            context.warnings.append(warnings.AccuracyInProcesses())

    @property
    def problems(self) -> list[str]:
        return self._run.problems

    def summary(self) -> Accuracy | None:
        if not self._done:
            return None
        summary = self._run.summary()
        summary.report_only = "wrong" not in self._settings.run_limits().fail_on
        return summary

    def _run_before(self, skipped: set[str]) -> AccuracyRun:
        """What becomes of these tests and files on the base. Those of a file that it cannot collect do not run."""
        base, earlier = self._base, AccuracyRun()
        if base is None:
            return earlier
        files = sorted(f"./{file}" for file in set(map(case_id.module_of, skipped)) if (base.root / file).exists())
        if files:
            self._context.progress.stage("Trying the skipped accuracy tests on the before side")
            arguments = [*base.config.accuracy_args, "--continue-on-collection-errors", *files]
            tree, gpus = replace(base, own_env=True), self._context.gpus.ids
            run_accuracy(self._context.runtime, tree, arguments, gpus, self._timeout, earlier, only=skipped)
        return earlier
