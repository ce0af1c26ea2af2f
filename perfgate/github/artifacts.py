"""Results as a run's artifacts: their names, and reading them back from a folder or from the run's URL."""

from __future__ import annotations

import contextlib
import io
import re
import secrets
import subprocess
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from perfgate.errors import PerfgateError
from perfgate.github.client import PUBLIC_API, Client, GitHubError
from perfgate.model.files import MAX_FILE_BYTES, decode_text
from perfgate.model.result import Result, parse_result, read_result, stand_in

PREFIX = "perfgate--"
# Tighter than for files that a user names: these may come from a fork.
MOST_BYTES, MOST_BYTES_IN_ALL = 64 << 20, 512 << 20
_RUN_URL = re.compile(r"https?://(?P<host>[^/@]+)/(?P<repository>[\w.-]+/[\w.-]+)/actions/runs/(?P<run>\d+)([/?#].*)?")


def artifact_name(key: str, result: Result) -> str:
    """Unique in a run, even for two jobs that took the same name."""
    job = re.sub(r"[^A-Za-z0-9._]+", "-", result.job_name)[:80].strip("-")
    return f"{PREFIX}{key}--{job}--attempt-{result.attempt}--{secrets.token_hex(3)}"


def read_downloads(folder: Path) -> Iterator[Result]:
    """A file that is no valid result stands in for its job, so that the others are still shown."""
    total = 0
    for file in sorted(folder.rglob("*.json")):
        job = re.sub(rf"^{PREFIX}.*?--|--attempt-.*", "", file.stem)
        try:
            if file.is_symlink() or not file.is_file():
                raise PerfgateError(f"{file.name} is not a plain file")
            size = file.stat().st_size
            if size > min(MOST_BYTES, MOST_BYTES_IN_ALL - total):
                limits = f"{MOST_BYTES >> 20} MiB a file and {MOST_BYTES_IN_ALL >> 20} MiB in all"
                raise PerfgateError(f"{file.name} is past the limit of {limits}; use more shards, or fewer cases")
            total += size
            yield read_result(file)
        except PerfgateError as error:
            yield stand_in(job, f"The result of {job} was refused: {str(error).replace(f'{file.parent}/', '')}")


def download_results(url: str, env: Mapping[str, str]) -> list[Result]:
    """The token goes to the API that the environment or the URL's host stands for, and to no other."""
    run = _RUN_URL.fullmatch(url)
    if not run:
        raise PerfgateError(f"{url} is not a workflow run; give a URL that ends in /OWNER/NAME/actions/runs/NUMBER")
    client, repository = _client_for(run["host"], env), f"/repos/{run['repository']}"
    try:
        listed = client.pages(f"{repository}/actions/runs/{run['run']}/artifacts", under="artifacts")
        artifacts = [artifact for artifact in listed if artifact["name"].startswith(PREFIX)]
        if not artifacts or any(artifact.get("expired") for artifact in artifacts):
            state = "have expired" if artifacts else "are not there: it has not finished, or `upload` was off"
            raise PerfgateError(f"the results of {url} {state}; run the workflow again")
        paths = {artifact["name"]: f"{repository}/actions/artifacts/{artifact['id']:d}/zip" for artifact in artifacts}
        return [found for name, path in paths.items() for found in _unzip(name, client.download(path, MOST_BYTES))]
    except GitHubError as error:
        raise PerfgateError(f"cannot get the results of {url}: {error}") from None


def _client_for(host: str, env: Mapping[str, str]) -> Client:
    own = env.get("GITHUB_API_URL") or (PUBLIC_API if host == "github.com" else "")
    token = (env.get("GH_TOKEN") or env.get("GITHUB_TOKEN")) if own else ""
    if not token:
        with contextlib.suppress(OSError):
            hostless = {name: value for name, value in env.items() if not name.endswith("_TOKEN")}
            command = ["gh", "auth", "token", "--hostname", host]
            token = subprocess.run(command, capture_output=True, text=True, env=hostless).stdout
    if not token:
        raise PerfgateError(
            f"GitHub gives artifacts only to someone who is signed in; run `gh auth login --hostname {host}`"
            f"{', or set GITHUB_TOKEN' if own else ''}, or download them and give --from the files"
        )
    return Client(own or f"https://{host}/api/v3", token.strip(), needs="`actions: read`")


def _unzip(name: str, data: bytes) -> Iterator[Result]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".json")]
            if sum(member.file_size for member in members) > MAX_FILE_BYTES:
                raise PerfgateError(
                    f"artifact {name} unpacks to more than {MAX_FILE_BYTES >> 20} MiB, which is no result"
                )
            for member in members:
                yield parse_result(decode_text(archive.read(member), name), name)
    except (zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        raise PerfgateError(f"artifact {name} is broken: {error}; run the workflow again") from None
