"""How a check's time and memory grow with the number of cases. The code is identical on both sides."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import gates
from perfgate.report.summary import counts
from suites import LOOP, TRITON, Suite, benchmarks, triton_benchmarks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[100, 1000], metavar="CASES")
    parser.add_argument("--gpu", action="store_true", help="Triton kernels of 3 to 50 microseconds, not Python loops.")
    gates.add_option(parser)
    options = parser.parse_args()
    print("| gate | cases | seconds | peak MiB | verdicts |\n| --- | ---: | ---: | ---: | --- |")
    for count in options.counts:
        if options.gpu:
            suite = Suite(TRITON, triton_benchmarks([(1 + case % 32, 0) for case in range(count)]), ())
        else:
            suite = Suite(LOOP, benchmarks(count, "500 + 20 * (case % 50)"), ())
        for gate in filter(None, [gates.THIS, options.beside]):
            with tempfile.TemporaryDirectory() as folder:
                suite.create(Path(folder))
                run = gates.check(gate, Path(folder), watch_memory=not options.gpu)
            cells = [gates.name_of(gate), f"{count:,}", f"{run.seconds:.0f}", str(run.peak_bytes >> 20 or "")]
            print(f"| {' | '.join(cells)} | {counts(run.result.cases)} |", flush=True)


if __name__ == "__main__":
    main()
