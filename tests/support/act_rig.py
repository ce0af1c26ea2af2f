"""Runs a pull request's workflow twice under act, against Gitea, and prints the comments after each run.

Start it in a network namespace of its own: act sends a packet towards a public address at every start.
"""

import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import requests

from support.project import BENCHMARKS, CLOCK, KERNEL, Project

ROOT = Path(__file__).parents[2]
SERVER = "http://127.0.0.1:3000"
SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
ROOT_URL = http://127.0.0.1:3000/
OFFLINE_MODE = true
DISABLE_SSH = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""
# The real artifact actions do not work with act's server.
STAND_INS = {
    "upload-artifact@v7": 'mkdir "$ARTIFACTS/$NAME" && cp "$WHERE" "$ARTIFACTS/$NAME"',
    "download-artifact@v8": 'mkdir -p "$WHERE" && cp -r "$ARTIFACTS"/$PATTERN "$WHERE"',
    # act's own checkout copies a folder. This does what the real one does for a container job, with LFS and submodules.
    "checkout@v7": """
        basic=$(printf x-access-token:%s "$TOKEN" | base64 -w0)
        export GIT_CONFIG_PARAMETERS="'http.$GITHUB_SERVER_URL/.extraheader=Authorization: Basic $basic'"
        git clone -q --depth=1 --branch=merge "$GITHUB_SERVER_URL/owner/demo" .
        git lfs install --local && git lfs pull && git submodule update -q --init --depth=1
        chown -R 1001 . || echo GIT_TEST_ASSUME_DIFFERENT_OWNER=1 >> "$GITHUB_ENV"
    """,
}
PACKAGING = """
[project]
name = "demo"
dynamic = ["version"]
[tool.setuptools]
packages = ["demo"]
[tool.setuptools_scm]
version_file = "demo/_version.py"
"""
BUILD = 'build: python -m pip install -q --no-index --no-deps --no-build-isolation --target "$PERFGATE_SITE" .'
COSTS = (
    "from demo._version import version\nCOST = {'a': float(open('a.bin').read()), 'b': float(open('part/b').read())}"
)


def raise_loopback():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH14x", b"lo", 0x41))  # SIOCSIFFLAGS: up and running


def start_gitea(folder):
    """Returns the server and a token. Gitea refuses to run as root."""
    (folder / "custom/conf").mkdir(parents=True)
    (folder / "custom/conf/app.ini").write_text(SETTINGS)
    gitea = ["unshare", "--map-user=65534", "--map-group=65534", "gitea", "--work-path", folder]
    options = {"env": {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": "nobody"}, "text": True}
    subprocess.run([*gitea, "migrate"], check=True, stdout=subprocess.DEVNULL, **options)
    user = ["--username", "owner", "--random-password", "--email", "owner@example.com", "--must-change-password=false"]
    subprocess.run([*gitea, "admin", "user", "create", *user], check=True, stdout=subprocess.DEVNULL, **options)
    asking = ["admin", "user", "generate-access-token", "--username", "owner", "--scopes", "all", "--raw"]
    token = subprocess.check_output([*gitea, *asking], **options).split()[-1]
    return subprocess.Popen([*gitea, "web"], stdout=subprocess.DEVNULL, **options), token


def actions(folder):
    """As act's arguments."""
    shutil.copytree(ROOT / "perfgate", folder / "perfgate@v1/perfgate", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("action.yml", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder / "perfgate@v1")
    for name, script in STAND_INS.items():
        env = {"NAME": "${{ inputs.name }}", "WHERE": "${{ inputs.path }}", "PATTERN": "${{ inputs.pattern }}"}
        env["TOKEN"] = "${{ github.token }}"
        inputs = {key: {"default": ""} for key in ("name", "path", "pattern")}
        steps = [{"shell": "bash", "run": script, "env": env}]
        (folder / name).mkdir()
        (folder / name / "action.yml").write_text(
            json.dumps({"inputs": inputs, "runs": {"using": "composite", "steps": steps}})
        )
    owners = {"perfgate@v1": "org"} | dict.fromkeys(STAND_INS, "actions")
    return [f"--local-repository={owner}/{name}={folder / name}" for name, owner in owners.items()]


def main(folder, wheels):
    raise_loopback()
    server, token = start_gitea(folder / "gitea")
    try:
        print(json.dumps(list(play(folder, wheels, token, server))))
    finally:
        server.kill()


def make_projects(folder, wheels):
    """The cost of case a is in an LFS file, and that of b in a submodule."""
    (folder / "other").mkdir()
    part = Project(folder / "other").write({"b": "1.5"})
    part.commit()
    kernel = KERNEL.replace('COST = {"a": 1.0, "b": 1.0}', COSTS)
    project = Project(folder).write({"clock.py": CLOCK, "kernel.py": kernel, "tests/test_work.py": BENCHMARKS})
    project.write({"pyproject.toml": PACKAGING, "demo/__init__.py": "", ".gitignore": "_version.py", "a.bin": "1.0"})
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(part.root), "part")
    project.git("config", "--file=.gitmodules", "submodule.part.url", "../part")
    project.configure(BUILD).perfgate("init", "--runners", "arm,x86")
    project.edit(".github/workflows/perfgate.yml", "          mode: ", f"          wheels: {wheels}\n          mode: ")
    return project, part


def play(folder, wheels, token, server):
    def api(method, path, **body):
        answer = requests.request(
            method, f"{SERVER}/api/v1{path}", json=body or None, headers={"Authorization": f"token {token}"}
        )
        answer.raise_for_status()
        return answer.json()

    def push(repository, name, *branches):
        url = SERVER.replace("//", f"//owner:{token}@") + f"/owner/{name}.git"
        repository.git("push", "-q", "--force", url, *branches)

    project, part = make_projects(folder, wheels)
    base = project.commit()
    project.git("checkout", "-qb", "feature")
    part.write({"b": "1.0"}).commit()
    project.git("-C", "part", "pull", "-q")
    project.commit()
    while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", 3000)):
        time.sleep(0.2)
    for name in ("demo", "part"):
        api("POST", "/user/repos", name=name, private=True)
    push(part, "part", "main")
    push(project, "demo", "main", "feature")
    for _ in range(100):  # Gitea takes in a push in the background
        if len(api("GET", "/repos/owner/demo/branches") or ()) == 2:
            break
        time.sleep(0.2)
    number = api("POST", "/repos/owner/demo/pulls", base="main", head="feature", title="Change the kernel")["number"]

    act = [
        "act",
        "pull_request",
        "-C",
        project.root,
        "-e",
        folder / "event.json",
        "-s",
        "GITHUB_TOKEN",
        *actions(folder),
    ]
    act += [f"--platform={label}=-self-hosted" for label in ("self-hosted", "ubuntu-latest")]
    act += ["--action-offline-mode", "--no-skip-checkout", "--no-cache-server", "--container-daemon-socket=-"]
    act += ["--cache-server-addr=127.0.0.1", "--artifact-server-addr=127.0.0.1"]
    env = {"HOME": str(folder / "home"), "ACT_DISABLE_VERSION_CHECK": "1", "GITHUB_TOKEN": token}
    env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    meter = {name: project.env[name] for name in ("PYTEST_PLUGINS", "PYTHONPATH")}
    for run, cost in enumerate((1.2, 1.0), 1):
        project.git("checkout", "-q", "feature")
        head = project.write({"a.bin": str(cost)}).commit()
        merge = project.git("commit-tree", "-p", base, "-p", head, "-m", "Test merge", "HEAD^{tree}")
        project.git("checkout", "-qB", "merge", merge)
        push(project, "demo", "feature", "merge")
        pull = {"number": number, "head": {"sha": head, "ref": "feature"}, "base": {"sha": base, "ref": "main"}}
        (folder / "event.json").write_text(json.dumps({"number": number, "pull_request": pull}))
        (folder / f"artifacts{run}").mkdir()
        variables = {
            "GITHUB_REPOSITORY": "owner/demo",
            "GITHUB_API_URL": f"{SERVER}/api/v1",
            "GITHUB_SERVER_URL": SERVER,
            "GITHUB_RUN_ID": run,
            "ARTIFACTS": folder / f"artifacts{run}",
            "PERFGATE_LOCKS": folder / "locks",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1,
        }
        subprocess.run(
            [*act, *(f"--env={name}={value}" for name, value in (variables | meter).items())],
            env=env,
            stdout=sys.stderr,
        )
        yield [
            [comment["id"], comment["body"]] for comment in api("GET", f"/repos/owner/demo/issues/{number}/comments")
        ]


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
