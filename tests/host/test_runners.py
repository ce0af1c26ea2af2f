"""The action's steps on real checkouts, whose server demands a token that the measuring step does not have."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from perfgate.host import machine
from support.git_server import GitServer
from support.project import Project
from support.workflow import Workflow, pull_request

needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs; .ci/run installs it")
READS_ITS_COSTS = "COST = {name: float(open(file).read()) for name, file in [('a', 'a.bin'), ('b', 'part/b.txt')]}"


@pytest.fixture
def server():
    server = GitServer()
    yield server
    server.close()


def job(project, github, server, workspace, payload, event="pull_request", **inputs):
    workflow = Workflow(project.root.parent, github, project.env, payload, event)
    workflow.variables |= {"GITHUB_SERVER_URL": server.url, "GITHUB_WORKSPACE": str(workspace)}
    done = workflow.job(workspace, pages=False, **inputs)
    done.result = json.loads(Path(done.outputs["result"]).read_text())
    done.verdicts = {case["id"].partition("::")[2]: case["verdict"] for case in done.result["cases"]}
    return done


@needs_lfs
def test_a_root_job_with_an_lfs_file_and_a_submodule_bump(project, github, server, tmp_path):
    (tmp_path / "other").mkdir()
    part = Project(tmp_path / "other").write({"b.txt": "1.5"})
    part.commit()
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(part.root), "part")
    project.git("config", "--file=.gitmodules", "submodule.part.url", server.serve("part", part))
    project.edit("kernel.py", 'COST = {"a": 1.0, "b": 1.0}', READS_ITS_COSTS)
    project.write({"a.bin": "1.0"}).commit()
    part.write({"b.txt": "1.0"}).commit()
    project.git("-C", "part", "pull", "-q")
    payload = pull_request(project.write({"a.bin": "1.2"}))
    steps = ["lfs install --local", "lfs pull", "submodule update -q --init --depth=1"]
    workspace = server.checkout(project, "merge", then=steps)
    if os.geteuid() == 0:
        subprocess.run(["chown", "-R", "1001", workspace], check=True)
    else:
        project.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"

    done = job(project, github, server, workspace, payload)
    assert (done.status, done.verdicts) == (1, {"test_work[a]": "slower", "test_work[b]": "faster"})


@needs_lfs
def test_a_sparse_checkout_loses_no_case_and_lfs_pointers_are_named(project, github, server):
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    reader = "def test_read(perf):\n    text = open('a.bin').read()\n    perf(lambda: float(text))"
    project.write({"a.bin": "1.0", "tests/test_read.py": reader}).commit()
    project.cost(a=1.2)
    payload = pull_request(project)
    project.env["GIT_LFS_SKIP_SMUDGE"] = "1"
    workspace = server.checkout(project, "merge", "--filter=blob:none", "--sparse")
    assert not (workspace / "tests").exists()

    done = job(project, github, server, workspace, payload)
    assert done.verdicts == {"test_read": "error", "test_work[a]": "slower", "test_work[b]": "unchanged"}
    assert "only LFS pointers for a.bin" in github.comments[0]["body"]


def test_a_push_gets_the_baselines_commit_into_a_partial_clone(project, github, server):
    assert project.perfgate("update-baselines", "-k", "test_work[a]").status == 0
    project.commit()
    project.cost(a=1.2)
    project.commit()
    workspace = server.checkout(project, "main", "--filter=tree:0")
    done = job(project, github, server, workspace, {"before": "0" * 40}, "push", args="-k test_work[a]")
    assert (done.result["mode"], done.verdicts) == ("baselines", {"test_work[a]": "slower"})


@pytest.mark.parametrize("base", ["origin/main", "main", "origin/feature~1"])
def test_a_named_base_is_the_servers_and_not_a_stale_one(project, github, server, base):
    payload = pull_request(project.configure("build: exit 1"))
    workspace = server.checkout(project, "merge")
    for stale in ("refs/remotes/origin/main", "refs/heads/main"):
        project.git("-C", str(workspace), "update-ref", stale, "HEAD")
    done = job(project, github, server, workspace, payload, base=base)
    assert done.result["before_commit"] == project.git("rev-parse", base.removeprefix("origin/"))


def test_a_job_that_has_checked_out_the_base_is_refused(project, github, server):
    payload = pull_request(project) | {"repository": {"full_name": "owner/demo"}}
    payload["pull_request"]["head"]["repo"] = payload["repository"]
    done = job(project, github, server, server.checkout(project, "main"), payload, "pull_request_target")
    assert done.status == 3
    assert "which lacks the change's commit" in done.result["problems"][0]["message"]


@pytest.mark.parametrize(
    ("installed", "visible", "devices"),
    [(2, None, ["GPU-b", "GPU-a"]), (2, "0,1", ["GPU-b", "GPU-a"]), (2, "MIG-c", ["MIG-c"]), (1, None, ["0"])],
)
def test_several_gpus_are_named_as_cuda_orders_them(monkeypatch, installed, visible, devices):
    monkeypatch.setattr(machine.cuda_order, "visible_uuids", lambda: ["GPU-b", "GPU-a"])
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": visible} if visible else {})
    assert machine._visible_devices(installed) == devices


DRIVER = """
#include <string.h>
int cuInit(int flags) { return flags; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = 1 - ordinal; return 0; }
int cuDeviceGetUuid(char *uuid, int device) { memset(uuid, 0xA0 + device, 16); return 0; }
"""


def test_the_order_is_asked_of_the_driver(tmp_path, monkeypatch):
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", tmp_path / "libcuda.so.1"], input=DRIVER, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert machine.cuda_order.visible_uuids() == [
        "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1",
        "GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0",
    ]


@pytest.mark.gpu
def test_a_real_cards_uuid_is_nvmls():
    assert machine.cuda_order.visible_uuids() == machine.find_gpus().uuids
