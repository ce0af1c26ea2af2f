"""From two snapshots to the sides that a change selects. `check` measures those, and `list` only names them."""

from __future__ import annotations

import abc
import contextlib
import copy
import functools
from collections.abc import Callable, Sequence

from perfgate.changes.rules import Affected, find_affected
from perfgate.host.trees import Tree
from perfgate.model import warnings
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.environments import PackagesLaid
from perfgate.pipeline.selection import Auto
from perfgate.pipeline.sides import Sides
from perfgate.pipeline.typos import find_typo
from perfgate.project.gcc_cache import differ_only_in_python

_NOTHING_AFFECTED = "nothing affected"


class Passes(abc.ABC):
    """A pass is one pair of sides. There are two where what a change affects goes ahead of the rest."""

    def __init__(self, context: RunContext, traces: bool) -> None:
        self.context, self._traces = context, traces
        self.idle = ""  # why it would be right to compare no case

    def run_passes(self, after: Tree, base: Tree | None) -> None:
        """Inside the context's `open`. It builds the trees, unless nothing is affected."""
        context = self.context
        selects = not (context.options.all or context.selectors or after.wishes)
        affected = find_affected(base, after) if base and selects else None
        if affected and not (affected.everything or affected.benchmarks or affected.accuracy):
            self.idle = _NOTHING_AFFECTED
            context.warnings.append(affected.explain(after))
            return None
        if after.config.build and (typo := find_typo(context.options, context.selectors, after, base)):
            self._add_problem(typo)
            return None
        context.environments.lay(after)  # before a long build, since a wish may be bad input
        earlier = base if base and differ_only_in_python(base, after) and not after.wishes.variables else None
        base_failure = context.build(earlier) if earlier else None
        if failure := context.build(after, earlier):
            self._add_problem(f"The after side {failure}")
            return None
        if base and not earlier:
            base_failure = context.build(base)
        known = len(context.warnings)
        while True:
            with contextlib.suppress(PackagesLaid):
                return self._run_built(after, base, base_failure, copy.deepcopy(affected))
            self.idle = ""
            del context.warnings[known:]
            self._start_over()

    @abc.abstractmethod
    def _run_pass(self, sides: Sides, passes: int, surveyed: Callable[[Sides], None] | None = None) -> None:
        """`passes` is how many there are. `surveyed` is to be called if the sides are surveyed."""

    @abc.abstractmethod
    def _test_accuracy(self, only: Sequence[str] | None) -> None: ...

    @abc.abstractmethod
    def _review_rules(self, sides: Sides, selectors: Sequence[str]) -> None:
        """After the pass over these selectors, which the rules of `affected` have led to."""

    @abc.abstractmethod
    def _add_problem(self, message: str) -> None: ...

    @abc.abstractmethod
    def _start_over(self) -> None:
        """Forget the passes and the problems so far: a side has got other packages."""

    def _run_built(self, after: Tree, base: Tree | None, base_failure: str | None, affected: Affected | None) -> None:
        context = self.context
        if failure := context.environments.lay(after):
            self._add_problem(f"The after side {failure}")
            return
        if base:
            context.environments.lay(base)
        open_sides = functools.partial(
            Sides, context, after, base, base_failure, traces=self._traces, tries_old_env=True
        )
        if context.environments.pending and after.config.accuracy:  # or they might have to run twice
            with contextlib.closing(open_sides()) as sides:
                sides.review_packages()
        if after.config.affected == "auto" and not context.selectors:
            self._run_by_records(Auto(context, after, None if base_failure else base), open_sides)
        else:
            done = self._run_affected(affected, after, open_sides) if affected else []
            if not affected or affected.everything:
                self._test_accuracy(None)
                self._run_pass(open_sides(but=done), passes=2 if done else 1)

    def _run_by_records(self, auto: Auto, open_sides: Callable[..., Sides]) -> None:
        if auto.needs_accuracy_tests:
            self._test_accuracy(None)
        sides = None if auto.needs_no_collecting else open_sides(unaffected=auto.unaffected)
        if sides:
            self._run_pass(sides, passes=1, surveyed=auto.keep)
        if not sides or sides.left_out:
            self.idle = _NOTHING_AFFECTED  # which holds only if no case turns out to have two sides
        self.context.warnings += auto.explain(sides)

    def _run_affected(self, affected: Affected, after: Tree, open_sides: Callable[..., Sides]) -> list[str]:
        """Alone, or under a budget ahead of the rest. Returns the selectors that it has dealt with."""
        early = self.context.clock.budget is not None
        sides = (
            open_sides(only=affected.benchmarks) if affected.benchmarks and (early or not affected.everything) else None
        )
        if sides and (unmatched := sides.unmatched()):
            affected.everything = affected.everything or warnings.EverythingRan("no benchmark", unmatched[:1])
            sides.close()
            sides = None
        self.context.warnings.append(affected.explain(after))
        if sides or not affected.everything:
            self._test_accuracy(affected.accuracy)
        if not affected.everything:
            self.idle = _NOTHING_AFFECTED  # which holds only if no case turns out to have two sides
        if not sides:
            return []
        self._run_pass(sides, passes=2 if affected.everything else 1)
        self._review_rules(sides, affected.benchmarks)
        return affected.benchmarks
