"""The real action.yml, in the workflow that `perfgate init` writes, under act and posting to Gitea.

The jobs run as root in another user's depth-1 checkout of a private repository, which has an LFS file, a submodule
that the pull request bumps, and a version from setuptools-scm.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MISSING = [name for name in ("act", "gitea", "git-lfs", "unshare") if not shutil.which(name)]
MISSING += ["a wheel folder in PERFGATE_WHEELS"] * (not os.environ.get("PERFGATE_WHEELS"))


@pytest.mark.skipif(bool(MISSING), reason=f"needs {', '.join(MISSING)}; .ci/run installs them")
def test_two_runners_get_one_failing_comment_and_the_fix_turns_it_green(tmp_path):
    namespace = ["unshare", "--net", "--pid", "--fork", "--mount-proc", *["--map-root-user"] * bool(os.geteuid())]
    command = [*namespace, sys.executable, "-m", "support.act_rig", tmp_path, os.environ["PERFGATE_WHEELS"]]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)
    [[first, failing]], [[second, passing]] = json.loads(output.splitlines()[-1])
    assert first == second
    assert "### ❌ Failed: 2 slower, 2 faster on 2 runners\n" in failing
    assert "update-baselines --from http://127.0.0.1:3000/owner/demo/actions/runs/1`" in failing
    assert "### ✅ Passed: 2 faster, 2 unchanged on 2 runners\n" in passing
    assert "did not share" not in passing
