"""Small packages, and a folder of them that stands in for an index."""

import hashlib
import os
import zipfile


def make_wheel(folder, name, version, source="", requires=(), files=None):
    folder.mkdir(exist_ok=True)
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {one}\n" for one in requires)
    contents = {
        **(files or {f"{name}/__init__.py": f"__version__ = {version!r}\n{source}"}),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: test\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    contents[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*contents, f"{info}/RECORD"])
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in contents.items():
            wheel.writestr(file, text)
    return path


def sha256_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Index:
    """The project's pip is set to use it and no other. `site` is its shared environment."""

    def __init__(self, project):
        self.folder, self.site = project.scratch.with_name("index"), project.scratch.with_name("site")
        self.kept = project.scratch.with_name("kept") / "perfgate" / "packages"
        self.folder.mkdir()
        self.site.mkdir()
        project.env = {name: value for name, value in project.env.items() if not name.startswith(("PIP_", "UV_"))}
        project.env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(self.folder)}
        project.add_to_python_path(self.site)

    def release(self, name, version, source="", installed=False, **more):
        path = make_wheel(self.folder, name, version, source, **more)
        if installed:
            with zipfile.ZipFile(path) as wheel:
                wheel.extractall(self.site)
        return path

    @property
    def laid(self):
        return sorted(info.name.removesuffix(".dist-info") for info in self.kept.glob("*/site-packages/*.dist-info"))
