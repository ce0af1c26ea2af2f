"""The version, the tag that workflows use, and the step that moves it."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import tomli
import yaml

ROOT = Path(__file__).parents[2]
VERSION = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
MAJOR = f"v{VERSION.partition('.')[0]}"


def test_the_workflows_and_the_changelog_have_this_version():
    files = [*(ROOT / "docs").glob("*.md"), ROOT / "perfgate/commands/templates/workflow.yml.j2"]
    assert {tag for file in files for tag in re.findall(r"org/perfgate@(\w+)", file.read_text())} == {MAJOR}
    assert f"\n## {VERSION}\n" in (ROOT / "CHANGELOG.md").read_text()


@pytest.mark.parametrize(
    ("tag", "gh", "status", "said"),
    [
        (f"v{VERSION}", 'echo "$@"', 0, f"PATCH repos/o/r/git/refs/tags/{MAJOR} -f sha=abc"),
        (f"v{VERSION}", '[ "$2" != --method ] && echo "$@"', 0, f"ref=refs/tags/{MAJOR} -f sha=abc"),
        (f"v{VERSION}", "false", 1, f"git push --force origin abc:refs/tags/{MAJOR}"),
        ("v0.0.1", 'echo "$@"', 1, f"pyproject.toml has the version {VERSION}"),
    ],
    ids=["moved", "created", "refused", "another version"],
)
def test_a_release_moves_the_tag_or_says_why_not(tag, gh, status, said):
    step = yaml.safe_load((ROOT / ".github/workflows/release.yml").read_text())["jobs"]["move-tag"]["steps"][-1]
    env = os.environ | {"GITHUB_REF_NAME": tag, "GITHUB_REPOSITORY": "o/r", "GITHUB_SHA": "abc"}
    script = f"gh() {{ {gh}; }}\n{step['run']}"
    done = subprocess.run(["bash", "-ec", script], cwd=ROOT, env=env, capture_output=True, text=True)
    assert (done.returncode, said in done.stdout) == (status, True)
