"""No command writes outside its scratch folder and its named outputs, whatever links the trees hold."""

import os
import random
import shutil
import time
from pathlib import Path

import pytest

from perfgate.host.confinement import make_room
from perfgate.host.scratch import Scratch
from perfgate.host.trees import differing_files
from perfgate.model.config import Config
from perfgate.project.data import link_data
from perfgate.project.git import Repository
from perfgate.project.snapshots import mix, snapshot_commit, snapshot_working_tree
from support.levels import sampled

NAMES = ["a", "b", "a/a", "a/b", "b/a", "a/a/a", "a/b/a", "b/a/b"]


def state(*folders):
    """All that a write could change, git's own folder aside."""
    found = {}
    for root in folders:
        for folder, children, files in os.walk(root):
            children[:] = [child for child in children if child != ".git"]
            for path in (Path(folder, name) for name in [*children, *files]):
                status = path.lstat()
                content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
                found[path] = (status.st_mode, status.st_ino, status.st_mtime_ns, content)
    return found


def remove(path):
    if path.is_symlink() or path.is_file():
        path.unlink()
    else:
        shutil.rmtree(path, ignore_errors=True)


def fill(folder, names, draw):
    for name in names:
        if not any(other.startswith(f"{name}/") for other in names):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(str(draw.random()))


def disturb(root, outside, draw):
    """Replace some of the files and folders under `root` with other files, folders or links."""
    for name in draw.sample(NAMES, draw.randint(1, 4)):
        path = root / name
        if os.path.realpath(path.parent) != str(path.parent) or not path.parent.is_dir():
            continue
        remove(path)
        target = draw.choice([outside, outside, root, root.parent]) / draw.choice(["", *NAMES])
        kind = draw.choice(["link", "relative link", "file", "folder", "nothing"])
        if kind == "link":
            path.symlink_to(target)
        elif kind == "relative link":
            path.symlink_to(os.path.relpath(target, path.parent))
        elif kind == "file":
            path.write_text(str(draw.random()))
        elif kind == "folder":
            fill(path, draw.sample(NAMES[:5], 3), draw)


def tangle(project, outside, draw):
    """Commit one random tree under tests/data, and leave another. Returns what `data` lists."""
    root = project.root / "tests/data"
    fill(outside, NAMES, draw)
    fill(root, NAMES, draw)
    disturb(root, outside, draw)
    project.commit()
    disturb(root, outside, draw)
    ignored = [f"tests/data/{name}" for name in draw.sample(NAMES, draw.randint(0, 2))]
    project.write({".gitignore": "\n".join(ignored)})
    if ignored:
        project.git("rm", "-rq", "--cached", "--ignore-unmatch", *ignored)
    return [name for name in ignored if os.path.exists(project.root / name)]


@pytest.mark.parametrize("seed", range(150))
def test_copying_and_mixing_any_trees_changes_no_file_of_the_users(project, tmp_path, seed):
    draw, outside = random.Random(seed), tmp_path / "disk"
    data = tangle(project, outside, draw)
    expected = state(project.root, outside)

    repository, scratch = Repository(project.root), Scratch(project.scratch)
    after = snapshot_working_tree(repository, scratch, Config())
    before = snapshot_commit(repository, scratch, repository.commit("HEAD"), Config())
    for tree in (before, after):
        link_data(tree, repository, data)
    for code, benchmarks in ((before, after), (after, before)):
        mixed = mix(scratch, code, benchmarks, differing_files(before, after))
        output = make_room(mixed.root, f"tests/data/{draw.choice(NAMES)}/output")
        output.write_text("a program's")
    assert state(project.root, outside) == expected
    assert {path.name for path in tmp_path.iterdir()} == {"my project", "scratch", "disk"}


@pytest.mark.parametrize("seed", sampled(range(4), core=[0, 1]))
def test_a_whole_check_changes_no_file_of_the_users(project, tmp_path, seed):
    data = tangle(project, tmp_path / "disk", random.Random(seed))
    expected = state(tmp_path / "disk")
    assert project.configure(f"data: {data}").check().status == 0
    assert state(tmp_path / "disk") == expected


def test_a_folder_that_became_a_link_is_read_and_gets_no_bytecode(project, tmp_path):
    project.write({"tables/sizes.py": "SIZE = 1"}).edit("kernel.py", "def work", "import tables.sizes\ndef work")
    project.commit()
    (project.root / "tables").rename(tmp_path / "disk")
    (project.root / "tables").symlink_to(tmp_path / "disk")
    expected = state(tmp_path / "disk")
    assert project.configure("external: tables\nbuild: python -c 'import tables.sizes'").check().status == 0
    assert state(tmp_path / "disk") == expected


def test_a_linked_folder_reads_the_same_once_there_is_room_in_it(tmp_path):
    fill(tmp_path / "disk", ["a/a", "a/b", "b"], random.Random(0))
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/data").symlink_to(tmp_path / "disk")
    make_room(tmp_path / "tree", "data/a/new").write_text("ours")
    assert sorted(os.listdir(tmp_path / "tree/data/a")) == ["a", "b", "new"]
    assert (tmp_path / "tree/data/b").read_text() == (tmp_path / "disk/b").read_text()
    assert sorted(os.listdir(tmp_path / "disk/a")) == ["a", "b"]


def test_a_programs_output_in_a_linked_folder_is_not_the_users_file(project):
    project.write({".gitignore": "results/", "results/times.csv": "the only copy"})
    project.configure("""
        benchmarks: []
        data: results
        commands:
          - name: table
            run: printf 'kernel,ms\\ncopy,1\\n' > results/times.csv
            output: results/times.csv
            csv: {key: kernel, value: ms}
    """).commit()
    assert project.check().verdicts == {"copy": "unchanged"}


@pytest.mark.parametrize(("command", "folder"), [("update-baselines", "baselines"), ("init", ".github")])
def test_files_that_perfgate_names_are_not_written_through_a_link(project, tmp_path, command, folder):
    (tmp_path / "disk").mkdir()
    (project.root / folder).symlink_to(tmp_path / "disk")
    run = project.perfgate(command)
    assert (run.status, "a link leads from there" in run.output, state(tmp_path / "disk")) == (2, True, {})


def test_the_build_cache_removes_only_its_own_entries(project, tmp_path):
    fill(tmp_path / "cache", [f"build-{name}/file" for name in "abcdef"], random.Random(0))
    expected = state(tmp_path / "cache")
    project.configure(f"build: 'true'\nbuild_cache: {tmp_path}/cache").commit()
    project.check("-k", "nothing")
    assert expected.items() < state(tmp_path / "cache").items()


def test_a_benchmarks_temporary_files_go_with_the_run(project):
    project.edit("kernel.py", "def work", "import tempfile\nKEPT = tempfile.TemporaryDirectory()\ndef work")
    assert (project.check().status, list(project.scratch.iterdir())) == (0, [])


def test_a_run_that_is_killed_outright_leaves_no_process_and_no_folder(project, tmp_path):
    project.configure(f"build: setsid sleep 600 & touch {tmp_path}/started; sleep 600")
    process = project.start("check", "--base", "main")
    while not (tmp_path / "started").exists():
        assert process.poll() is None
        time.sleep(0.05)
    process.kill()
    process.communicate()
    deadline = time.monotonic() + 30
    while list(project.scratch.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    project.assert_nothing_is_left()
