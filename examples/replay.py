"""Replays pull requests against ops in a scratch clone: runs the gate, prints its comment, and checks the verdict."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from perfgate import read_result
from pull_requests import PULL_REQUESTS, Edit, PullRequest

ROOT = Path(__file__).resolve().parents[1]
LEFT_OUT = shutil.ignore_patterns("__pycache__", "build", "*.so", "*.egg-info")


def commit(clone: Path, edits: Sequence[Edit], message: str) -> None:
    """Commit today's ops with these edits."""
    shutil.copytree(ROOT / "ops", clone / "ops", ignore=LEFT_OUT, dirs_exist_ok=True)
    for edit in edits:
        edit(clone)
    git = ["git", "-C", str(clone), "-c", "user.name=example", "-c", "user.email=example@example.com"]
    subprocess.run([*git, "add", "--all"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--no-verify", "--no-gpg-sign", "--message", message], check=True)


def replay(change: PullRequest) -> bool:
    with tempfile.TemporaryDirectory(prefix="replay-") as folder:
        clone, comment, result = (Path(folder, name) for name in ("clone", "comment.md", "result.json"))
        for name in (".github", "tests"):
            shutil.copytree(ROOT / name, clone / name, ignore=LEFT_OUT)
        for name in (".gitignore", "pyproject.toml"):
            shutil.copy(ROOT / name, clone)
        subprocess.run(["git", "init", "--quiet", str(clone)], check=True)
        commit(clone, change.before, "Start")
        commit(clone, change.after, change.title)

        print(f"Pull request: {change.title}. Running the gate:\n", flush=True)
        command = [sys.executable, "-m", "perfgate", "check", "--base", "HEAD~", *change.selection]
        command += ["--markdown", str(comment), "--json", str(result)]
        subprocess.run(command, cwd=clone, env=os.environ | ({} if change.on_gpu else {"CUDA_VISIBLE_DEVICES": ""}))
        if comment.exists():
            print(f"\nThe comment on the pull request would be:\n\n{comment.read_text()}")
        holds = result.exists() and change.holds(read_result(result))
    print(f"{'As expected' if holds else 'It was expected, and is not so, that'}: {change.expected}.\n", flush=True)
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=PULL_REQUESTS, metavar="NAME", help=", ".join(PULL_REQUESTS))
    outcomes = [replay(PULL_REQUESTS[name]) for name in parser.parse_args().names]
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
