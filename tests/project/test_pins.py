import json
import os

import pytest

from perfgate.project.dependencies.files import read_dependencies
from perfgate.project.dependencies.installed import Installed
from perfgate.project.dependencies.pins import Pin, rank_places
from perfgate.project.dependencies.pip_settings import pips_indexes

PLATFORM = {"python_version": "3.11", "python_full_version": "3.11.7"}
COMMIT = "a" * 40


def read(files, folders=()):
    def contents(name):
        return files[name] if isinstance(files[name], bytes) else files[name].encode()

    return read_dependencies(files, contents, folders, PLATFORM)


def pins(files, folders=()):
    found = read(files, folders)
    assert not found.unreadable
    return sorted(str(pin) for own in found.pins().values() for pin in own)


REQUIREMENTS = f"""
# a comment
--extra-index-url https://example.org/whl/cu128
-f wheels
-r base/common.txt
NumPy == 2.1.0 \\
    --hash=sha256:aa --hash=sha256:bb  # via torch
jax[cuda12]>=0.5
old==1 ; python_version < "3.9"
-e git+https://example.org/triton@{COMMIT}#egg=triton
./wheels/My_Kernels-1.0-py3-none-any.whl
-e .
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_requirements_file_as_people_write_it(encoding, newline):
    files = {"requirements.txt": REQUIREMENTS.replace("\n", newline).encode(encoding), "base/common.txt": "six==1.16"}
    assert pins(files) == [
        "jax[cuda12]>=0.5",
        "my-kernels @ ./wheels/My_Kernels-1.0-py3-none-any.whl",
        "numpy==2.1.0",
        "six==1.16",
        f"triton @ git+https://example.org/triton@{COMMIT}#egg=triton",
    ]
    found = read(files)
    assert found.pins()["numpy"][0].hashes == ("sha256:aa", "sha256:bb")
    indexes = found.indexes(["base/common.txt"])
    assert (indexes.others, indexes.links) == (["https://example.org/whl/cu128"], ["wheels"])


def test_one_files_index_does_not_serve_anothers_pins():
    files = {"requirements.txt": "a==1", "requirements-rocm.txt": "-i https://example.org/rocm\ntorch==2.5"}
    assert [read(files).indexes([file]).default for file in files] == ["", "https://example.org/rocm"]


LOCKS = {
    "uv.lock": f"""
        [[package]]
        name = "numpy"
        version = "2.0.2"
        source = {{ registry = "https://pypi.org/simple" }}
        resolution-markers = ["python_full_version < '3.10'"]
        [[package]]
        name = "numpy"
        version = "2.1.0"
        source = {{ registry = "https://example.org/simple" }}
        resolution-markers = ["python_full_version == '3.10.*'", "python_full_version >= '3.11'"]
        wheels = [{{ url = "https://example.org/n.whl", hash = "sha256:aa" }}]
        [[package]]
        name = "own"
        source = {{ editable = "." }}
        [[package]]
        name = "triton"
        version = "3.8.0"
        source = {{ git = "https://example.org/triton?subdirectory=python&rev=main#{COMMIT}" }}
    """,
    "poetry.lock": f"""
        [[package]]
        name = "NumPy"
        version = "2.1.0"
        markers = "extra == \\"fast\\""
        files = [{{ file = "n.whl", hash = "sha256:aa" }}]
        source = {{ type = "legacy", url = "https://example.org/simple", reference = "own" }}
        [[package]]
        name = "colorama"
        version = "0.4"
        markers = {{ dev = "sys_platform == 'win32'" }}
        [[package]]
        name = "triton"
        version = "3.8.0"
        [package.source]
        type = "git"
        url = "https://example.org/triton"
        resolved_reference = "{COMMIT}"
        subdirectory = "python"
    """,
    "pylock.gpu.toml": f"""
        [[packages]]
        name = "numpy"
        version = "2.1.0"
        marker = "'bench' in dependency_groups"
        index = "https://example.org/simple"
        wheels = [{{ url = "https://example.org/n.whl", hashes = {{ sha256 = "aa" }} }}]
        [[packages]]
        name = "own"
        directory = {{ path = "." }}
        [[packages]]
        name = "triton"
        vcs = {{ type = "git", url = "https://example.org/triton", commit-id = "{COMMIT}", subdirectory = "python" }}
    """,
}


@pytest.mark.parametrize("name", LOCKS)
def test_locks_give_versions_hashes_and_indexes(name):
    files = {name: LOCKS[name]}
    assert pins(files) == ["numpy==2.1.0", f"triton @ git+https://example.org/triton@{COMMIT}#subdirectory=python"]
    assert read(files).pins()["numpy"][0].hashes == ("sha256:aa",)
    assert read(files).indexes([name]).others == ["https://example.org/simple"]


@pytest.mark.parametrize(
    "files",
    [
        {"pdm.lock": '[[package]]\nname = "a"\nversion = "1"\n[[package]]\nname = "b"\nversion = "2"'},
        {
            "Pipfile.lock": json.dumps(
                {"_meta": {}, "default": {"a": {"version": "==1"}}, "develop": {"b": {"version": "==2"}}}
            )
        },
        {
            "pyproject.toml": 'build-system.requires = ["c==3"]\nproject.dependencies = ["a==1"]\n'
            'dependency-groups.x = ["b==2", {include-group = "y"}]'
        },
        {"pyproject.toml": '[tool.poetry.dependencies]\npython = "3.11"\na = "1"\nb = "==2"'},
        {"setup.cfg": "[options]\ninstall_requires =\n  a==1\n[options.extras_require]\nx = b==2"},
        {"setup.py": "def needs():\n    return ['a==1', \"b == 2\"]  # 'c==3'\nsetup(python_requires='>=3.9')"},
        {
            "ci/requirements.txt": "a==1",
            "bench/requirements/gpu.in": "b==2",
            "docs/requirements.txt": "c==3",
            "requirements-lint.txt": "d==4",
            "serving/requirements.txt": "e==5",
        },
    ],
)
def test_other_places_of_pins(files):
    assert pins(files, ["bench/kernels"]) == ["a==1", "b==2"]


@pytest.mark.parametrize("text", ["numpy 1", "package = 3", "[[package]]\nname = 'a'", b"\xff\xfe\x00"])
def test_a_broken_lock_is_named(text):
    assert list(read({"uv.lock": text}).unreadable) == ["uv.lock"]


def test_the_place_that_the_environment_was_installed_from_decides():
    def side(**versions):
        return [Pin("a", wanted, place=(file, ""), is_locked=file == "lock") for file, wanted in versions.items()]

    def best(before, after, installed):
        return rank_places([before, after], lambda pin: pin.admits(installed))[0][0]

    assert best(side(oldest="==1", usual="==3"), side(oldest="==2", usual="==3"), "3") == "usual"
    assert best(side(oldest="==1", usual="==3"), side(oldest="==2", usual="==3"), "2") == "oldest"
    assert best(side(toml=">=1", lock="==3"), side(toml=">=2", lock="==3"), "4") == "lock"
    assert best(side(one="==1", two="==1"), side(one="==1", two="==2"), "1") == "two"


def test_pips_settings_are_read_in_pips_order(tmp_path):
    (tmp_path / "pip.conf").write_text(
        "[global]\nindex_url = https://a\nfind-links =\n /x\n /y\n[install]\nno-index = on"
    )
    (named := tmp_path / "named.conf").write_text("[global]\nindex-url = https://b")
    env = {"PIP_CONFIG_FILE": str(named), "PIP_EXTRA_INDEX_URL": "https://c https://d", "XDG_CONFIG_DIRS": "/nowhere"}
    found = pips_indexes(env, str(tmp_path))
    assert (found.default, found.others, found.links) == ("https://b", ["https://c", "https://d"], ["/x", "/y"])
    assert "--no-index" in found.flags
    assert not pips_indexes({"PIP_CONFIG_FILE": os.devnull}, str(tmp_path)).default


def test_a_pin_on_a_commit_is_met_only_by_that_commit(tmp_path):
    (info := tmp_path / "triton-3.8.0+cpu.dist-info").mkdir()
    (info / "direct_url.json").write_text(json.dumps({"url": "https://x", "vcs_info": {"commit_id": COMMIT}}))
    asked = [Pin("triton", url=f"git+https://x@{commit}") for commit in (COMMIT, "b" * 40)]
    asked += [Pin("triton", "==3.8.0"), Pin("triton", "==3.8.0+cu128"), Pin("other")]
    assert list(map(Installed([tmp_path]).satisfies, asked)) == [True, False, True, False, False]
