"""`perfgate code`: which kernels a change alters, and how: Triton's by their signatures, CUDA's from the build."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import msgspec

from perfgate.changes.cpu.library import Unreadable
from perfgate.changes.gpu import cubins
from perfgate.changes.gpu.builds import compare_kernels, find_cuobjdump
from perfgate.changes.gpu.cubins import Disassembled
from perfgate.changes.python.changes import is_inert
from perfgate.errors import PerfgateError
from perfgate.host.trees import Tree, differing_files
from perfgate.model import case_id, words
from perfgate.model.files import FORMAT
from perfgate.model.kernels import CodeReport, Compiled, Kernel, KernelVerdict, by_signature, read_signatures
from perfgate.model.result import KernelChange, Signature
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.options import Options
from perfgate.progress import Progress
from perfgate.sources.ahead import Reply, Task, ask

TARGETS = (80, 90, 100)
_MOST_SIGNATURES = 3  # of a kernel, unless all are asked for
_MOST_DISASSEMBLED = 20  # CUDA C++ kernels, likewise
_CUDA = (".cu", ".cuh")


@dataclass
class _Recorded:
    name: str
    uses: list[tuple[Signature, list[str]]] = field(default_factory=list)

    def kernel(self, verdict: KernelVerdict, compiled: Sequence[Compiled] = (), message: str = "") -> Kernel:
        cases = list(dict.fromkeys(case for _, its_own in self.uses for case in its_own))
        return Kernel(self.name, verdict, cases, len(self.uses), list(compiled), message)

    def tasks(self, everything: bool, most: int | None = None) -> list[tuple[str, Task]]:
        """Each with a case. One signature is tried on all targets, and up to `most` on the one that they ran on."""
        uses = self.uses if everything or not most else self.uses[:: math.ceil(len(self.uses) / most)]
        return [
            (cases[0], Task(signature, target))
            for number, (signature, cases) in enumerate(uses)
            for target in sorted({signature.architecture, *(TARGETS if everything or not number else ())})
        ]

    def to_compile(self, everything: bool, edited: list[tuple[str, Task]]) -> list[tuple[str, Task]]:
        """`edited` are the tasks whose intermediate code differs between the sides."""
        sample = self.tasks(everything, _MOST_SIGNATURES) if edited else []
        return sample if any(task in edited for task in sample) else [*sample, *edited[:1]]


def compare_code(options: Options, progress: Progress | None = None) -> CodeReport:
    """It needs no GPU, and runs no benchmark. Bad input raises PerfgateError."""
    if options.base is None and not options.wishes:
        raise PerfgateError("`perfgate code` compares with a commit, or with another Triton; give --base REF or --with")
    context = RunContext(options, progress)
    base, recorded = None if options.base is None else options.base_in(context.repository), _recorded(context)
    report = CodeReport(FORMAT, base or context.head, context.head, [])
    with context.open(base=base) as after:
        trees = [context.open_base(base, after) or after, after]
        context.environments.take_for_used(["triton"])
        for tree in reversed(trees):
            context.environments.lay(tree)
        report.upgrades = context.environments.differences(*trees)
        changed = [name for name in differing_files(*trees) if not is_inert(name, after)]
        may_differ = bool(changed or report.upgrades or any(tree.overlay.failure for tree in trees))
        homes = tuple(f"/{kernel.name.partition(':')[0].replace('.', '/')}.py" for kernel in recorded)
        may_have_cuda = any(t.config.build and (not recorded or any(f.endswith(_CUDA) for f in t.files)) for t in trees)
        builds = may_have_cuda or (recorded and may_differ)
        if builds and (failure := next((f"The {t.side} side {why}" for t in trees if (why := context.build(t))), None)):
            report.problems.append(words.printable(failure))
        else:
            if recorded and may_differ:
                _compare(context, trees, recorded, report)
            else:
                report.kernels = [kernel.kernel("same") for kernel in recorded]
            if builds:
                _compare_cuda(context, trees, report)
        homes += _CUDA if any(kernel.files for kernel in report.kernels) else ()
        report.other_files = [words.printable(name) for name in changed if not f"/{name}".endswith(homes)]
        if not (report.kernels or report.problems):
            report.problems.append(
                "No launch signature is recorded for these cases. Run `perfgate update-baselines` on a GPU, and "
                "commit its files. CUDA C++ kernels need none, but a `build` that makes a library or a program of them."
            )
    report.seconds = context.clock.elapsed()
    return report


def _compare_cuda(context: RunContext, trees: Sequence[Tree], report: CodeReport) -> None:
    tool, most = find_cuobjdump(context.runtime.python), None if context.options.all else _MOST_DISASSEMBLED
    context.progress.stage("Reading what the builds have made")
    try:
        report.kernels += compare_kernels(trees[0], trees[1], tool, most)
    except Unreadable as error:
        report.problems.append(words.printable(f"CUDA C++ kernels cannot be compared: {error}."))


def _recorded(context: RunContext) -> list[_Recorded]:
    signatures = read_signatures(context.repository.root)
    selected = {case: own for case, own in signatures.items() if case_id.selected(context.selectors or ["."], case)}
    kernels: dict[str, _Recorded] = {}
    for signature, cases in by_signature(selected):
        kernels.setdefault(signature.kernel, _Recorded(signature.kernel)).uses.append((signature, cases))
    return list(kernels.values())


def _compare(context: RunContext, trees: Sequence[Tree], recorded: Sequence[_Recorded], report: CodeReport) -> None:
    def replies(tasks: Sequence[Task]) -> list[tuple[Reply, Reply]]:
        pairs = list(zip(*ask(context.runtime, trees, tasks, context.clock.timeout), strict=True))
        for tree, side in zip(trees, zip(*pairs, strict=True), strict=False):
            causes = dict.fromkeys(reply.broken for reply in side if reply.broken)
            report.problems += [f"The {tree.side} side's kernels cannot be imported here: {why}" for why in causes]
        return pairs

    context.progress.stage("Reading the kernels")
    asked = [(kernel.name, *task) for kernel in recorded for task in kernel.tasks(context.options.all)]
    digests = replies([msgspec.structs.replace(task, compiles=False) for _, _, task in asked])
    if report.problems:
        return
    edited: dict[str, list[tuple[str, Task]]] = {}
    for (name, case, task), (old, new) in zip(asked, digests, strict=True):
        if not old.digest or old.digest != new.digest or any(tree.overlay.compiles_apart for tree in trees):
            edited.setdefault(name, []).append((case, task))
    due = [(k.name, *task) for k in recorded for task in k.to_compile(context.options.all, edited.get(k.name, []))]
    context.progress.stage(f"Compiling {words.count(len(edited), 'kernel')}")
    answered = replies([task for _, _, task in due])
    with ThreadPoolExecutor() as pool:
        compiled = list(pool.map(_compiled, due, answered))
    for kernel in recorded:
        own = [number for number, (name, _, _) in enumerate(due) if name == kernel.name]
        report.kernels.append(_judged(kernel, [compiled[n] for n in own], [answered[n] for n in own]))


def _compiled(due: tuple[str, str, Task], replies: tuple[Reply, Reply]) -> Compiled:
    """It has no `change` if the machine code is the same."""
    (name, case, task), (before, after) = due, replies

    def code(reply: Reply) -> Disassembled | None:
        if not reply.binary:
            return None
        found = cubins.disassemble(reply.tool, reply.binary)
        return found._replace(code=msgspec.structs.replace(found.code, shared_bytes=reply.shared))

    compiled = Compiled(case, f"sm_{task.target}", None, before.error, after.error)
    if (before.binary or after.binary) and not _are_the_same(before, after):
        try:
            compiled.change = cubins.change_of(name, code(before), code(after))
        except Unreadable:
            compiled.change = KernelChange(name, None, None)
    return compiled


def _are_the_same(before: Reply, after: Reply) -> bool:
    both = bool(before.binary and after.binary)
    return both and before.shared == after.shared and cubins.are_the_same(before.binary, after.binary)


def _judged(kernel: _Recorded, compiled: Sequence[Compiled], replies: Sequence[tuple[Reply, Reply]]) -> Kernel:
    if any(new.error and not old.error for old, new in replies):
        return kernel.kernel("broken", compiled)
    if unfit := next((new.unfit for _, new in replies if new.unfit), None):
        return kernel.kernel("unknown", message=f"{unfit}; record it again with `perfgate update-baselines` on a GPU")
    if replies and not any(new.binary for _, new in replies):
        return kernel.kernel("unknown", compiled, "it compiles on neither side")
    return kernel.kernel("changed" if any(one.change for one in compiled) else "same", compiled)
