"""`perfgate check`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

import typer

from perfgate.cli import flags


def check(
    paths: flags.Paths = None,
    base: flags.Base = None,
    stored: Annotated[bool, typer.Option("--stored", help="Judge by the committed numbers alone.")] = False,
    with_packages: flags.With = None,
    with_env: flags.WithEnv = None,
    keyword: flags.Keyword = None,
    marker: flags.Marker = None,
    level: flags.Level = flags.LevelName.core,
    threshold: flags.Threshold = None,
    budget: flags.Budget = None,
    timeout: flags.Timeout = None,
    python: flags.Python = None,
    runner: flags.Runner = None,
    jobs: flags.Jobs = 1,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Measure the Ith of N parts of the cases.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also run what `affected` would leave out.")] = False,
    before_built: Annotated[Path | None, typer.Option(metavar="DIR", help="The base's build, made elsewhere.")] = None,
    after_built: Annotated[Path | None, typer.Option(metavar="DIR", help="The change's build, made elsewhere.")] = None,
    gpus: flags.Gpus = "1",
    sanitize: Annotated[bool, typer.Option("--sanitize", help="Also call GPU cases under compute-sanitizer.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Look for causes however long that takes.")] = False,
    json: flags.Json = None,
    markdown: flags.Markdown = None,
    html: flags.Html = None,
) -> None:
    """Test accuracy and speed, before against after."""
    from perfgate.cli.outputs import Outputs
    from perfgate.cli.progress import show_progress
    from perfgate.commands.check import check as run_check
    from perfgate.model.event import attempt_of
    from perfgate.model.result import Cancelled
    from perfgate.pipeline.options import Options

    options = Options(
        paths=paths or (),
        base=base,
        stored=stored,
        keyword=keyword,
        marker=marker,
        level=level.value,
        threshold=flags.percentage(threshold),
        budget=budget,
        timeout=timeout,
        python=python,
        runner=runner,
        jobs=jobs,
        shard=shard,
        all=everything,
        before_built=before_built,
        after_built=after_built,
        gpus=flags.gpu_count(gpus),
        sanitize=sanitize,
        explain=explain,
        with_packages=with_packages or (),
        with_env=flags.variables(with_env),
    )
    outputs, cancelled = Outputs(json, markdown, html), None
    try:
        with show_progress() as progress:
            result = run_check(options, progress)
    except Cancelled as stop:
        result, cancelled = stop.result, stop
    result.attempt = attempt_of(os.environ)
    status = outputs.deliver(result)
    raise cancelled or typer.Exit(status)
