"""Times the merging of 100,000 GPU cases from 64 result files, and the opening of a page with 10,000."""

from __future__ import annotations

import argparse
import os
import random
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from perfgate.judge.paired import judge_series
from perfgate.judge.verdicts import combine, judge_memory
from perfgate.model.evidence import Series
from perfgate.model.metrics import MetricName
from perfgate.model.result import Case, Result, Shard, write_result
from perfgate.stats.rule import Proof


def made_up_case(number: int, draw: random.Random, kinds: list[Case]) -> Case:
    """The times are made up: only the records' size and shape matter here."""
    if len(kinds) < 500:
        size, change = 2 ** draw.uniform(14, 30), draw.choice([0] * 30 + [draw.uniform(-0.3, 0.4)])
        metrics = {}
        names: list[MetricName] = ["time", "call_time"]
        for name in names:
            level = 2e-6 + size / 3e12
            wave = tuple(tuple(level * side * draw.gauss(1, 0.004) for _ in range(6)) for side in (1, 1 + change))
            proven: Proof = "slower" if change > 0 else "faster"
            metrics[name] = judge_series(Series(0.02, 0, (wave,) * (3 if change else 1), proven if change else None))
        metrics["memory"] = judge_memory(size, size, 0.05)
        ratio = draw.uniform(1.2, 1.5)
        kinds.append(Case("", combine(metrics), metrics["time"].change, metrics, bytes=size, reference_ratio=ratio))
    kind = draw.choice(kinds)
    case = f"tests/perf/test_op{number % 200}.py::test_op{number % 200}[float16-{number}]"
    return Case(case, kind.verdict, kind.change, kind.metrics, bytes=kind.bytes, reference_ratio=kind.reference_ratio)


def write_results(folder: Path, cases: int, jobs: int) -> list[str]:
    draw, kinds = random.Random(0), list[Case]()
    for job in range(jobs):
        own = [made_up_case(number, draw, kinds) for number in range(job, cases, jobs)]
        result = Result(1, f"runner{job // 8}", own, "base", shard=Shard(job % 8 + 1, 8), jobs=jobs)
        write_result(result, folder / f"{cases}-{job}.json")
    return [str(folder / f"{cases}-{job}.json") for job in range(jobs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Where to leave the results, the comment and the page.")
    folder = parser.parse_args().folder.absolute()
    report = [sys.executable, "-m", "perfgate", "report"]

    files = write_results(folder, 100_000, 64)
    started = time.monotonic()
    subprocess.run([*report, *files, "--markdown", folder / "comment.md"], stdout=subprocess.DEVNULL)
    seconds, peak = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10
    print(f"{sum(map(os.path.getsize, files)) >> 20} MiB merged in {seconds:.1f} s and {peak} MiB of memory")
    print(f"The comment has {(folder / 'comment.md').stat().st_size:,} bytes")

    subprocess.run([*report, *write_results(folder, 10_000, 8), "--quiet", "--html", folder / "page.html"])
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        started = time.monotonic()
        page.goto((folder / "page.html").as_uri())
        page.wait_for_selector("#bandwidth circle")
        print(f"The page opened, with its plots drawn, in {time.monotonic() - started:.1f} s")


if __name__ == "__main__":
    main()
