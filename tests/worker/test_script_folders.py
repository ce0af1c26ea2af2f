import ast

import pytest

from perfgate.worker.frontends.loaders.script_folders import working_folder


@pytest.mark.parametrize(
    ("text", "folder"),
    [
        ("sys.path.append('../tests')", "bench"),
        ("sys.path.insert(0, '..'); open('out.csv', 'w')", "bench"),
        ("np.load('input.npy')", "bench"),
        ("open('bench/input.npy')", "."),
        ("sys.path.append('..'); open('bench/input.npy')", "."),
        ("sys.path.append(os.path.join(os.path.dirname(__file__), '..'))", "."),
        ("print('input.npy'); open('../../outside'); open('/'); open('a\\0')", "."),
    ],
)
def test_a_script_runs_where_its_paths_lead_somewhere(tmp_path, text, folder):
    root = tmp_path / "root"
    for name in ("root/bench", "root/tests", "outside"):
        (tmp_path / name).mkdir(parents=True)
    (root / "bench/input.npy").touch()
    assert working_folder(ast.parse(text), root / "bench/run.py", root) == root / folder
