"""A small client for GitHub's REST API."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlencode, urlsplit

import requests

PUBLIC_API = "https://api.github.com"
ATTEMPTS = 4
_COMMENTING = "`pull-requests: write` (a fork's pull request gets a read-only token)"
_LONGEST_WAIT = 300.0
_MOST_PAGES = 100


class GitHubError(Exception):
    def __init__(self, message: str, status: int | None = None, transient: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.transient = transient  # the request may or may not have taken effect


class Client:
    def __init__(
        self,
        api_url: str,
        token: str,
        sleep: Callable[[float], None] = time.sleep,
        timeout: float = 30,
        needs: str = _COMMENTING,
    ) -> None:
        """`needs` is the permission to ask for when GitHub refuses."""
        self.sleep = sleep
        self._needs = needs
        self._api_url = api_url.rstrip("/")
        self._token = token
        self._timeout = timeout
        self._session = requests.Session()
        self._session.auth = self._authorize  # as a hook, so that a .netrc cannot replace it
        self._session.headers.update({"Accept": "application/vnd.github+json", "User-Agent": "perfgate"})

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def call(self, method: str, path: str, body: dict[str, str] | None = None) -> Any:
        response = self._request(method, self._api_url + path, body)
        return None if response.status_code in (201, 204) and not response.content else self._json(response)

    def download(self, path: str, most_bytes: int) -> bytes:
        """requests drops the token when GitHub redirects to its storage."""
        data = bytearray()
        try:
            with self._request("GET", self._api_url + path, None, stream=True) as response:
                for chunk in response.iter_content(1 << 16):
                    data += chunk
                    if len(data) > most_bytes:
                        raise GitHubError(f"{path} is larger than {most_bytes >> 20} MiB")
        except requests.RequestException as cause:
            raise GitHubError(f"the download broke off ({type(cause).__name__}); try again") from None
        return bytes(data)

    def pages(self, path: str, under: str | None = None, **query: str) -> Iterator[Any]:
        """`under` is the key of the list, where the answer is an object."""
        url: str | None = f"{self._api_url}{path}?{urlencode({'per_page': 100, **query})}"
        for _ in range(_MOST_PAGES):
            if url is None:
                return
            if urlsplit(url)[:2] != urlsplit(self._api_url)[:2]:
                raise GitHubError(f"the next page is on another host ({urlsplit(url).netloc}); check GITHUB_API_URL")
            response = self._request("GET", url, None)
            items = self._json(response)
            items = items.get(under) if under and isinstance(items, dict) else items
            if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
                raise GitHubError(f"{path} did not answer with a list; check GITHUB_API_URL")
            yield from items
            url = response.links.get("next", {}).get("url")

    def _request(self, method: str, url: str, body: dict[str, str] | None, stream: bool = False) -> requests.Response:
        """Retries, except for a POST that may have arrived: sending that again could make a second comment."""
        for attempt in range(1, ATTEMPTS + 1):
            wait = None
            try:
                response = self._session.request(method, url, json=body, timeout=self._timeout, stream=stream)
            except (requests.RequestException, ValueError) as cause:
                error = GitHubError(f"no answer from {self._api_url} ({type(cause).__name__})", transient=True)
            else:
                if response.ok:
                    return response
                error, wait = self._refusal(method, response), _rate_limit_wait(response)
            if wait is None and error.transient and method != "POST":
                wait = 2.0 ** (attempt - 1)
            if wait is None or wait > _LONGEST_WAIT or attempt == ATTEMPTS:
                break
            self.sleep(wait)
        raise error

    def _refusal(self, method: str, response: requests.Response) -> GitHubError:
        status, detail = response.status_code, " ".join(response.text.replace(self._token, "***").split())[:200]
        if _rate_limit_wait(response) is not None:
            remedy = "the rate limit is reached, so run the job again later"
        elif status in (403, 404):
            remedy = f"give the token {self._needs}"
        else:
            remedy = "check GITHUB_TOKEN" if status == 401 else "run the job again"
        path = urlsplit(response.url).path
        return GitHubError(f"{method} {path} answered {status} {detail}; {remedy}", status, transient=status >= 500)

    def _json(self, response: requests.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise GitHubError(
                f"{self._api_url} did not answer with JSON; check GITHUB_API_URL", transient=True
            ) from None


def _rate_limit_wait(response: requests.Response) -> float | None:
    if response.status_code not in (403, 429):
        return None
    headers = response.headers
    if headers.get("retry-after", "").isdigit():
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdigit():
        return max(1.0, int(headers["x-ratelimit-reset"]) - time.time())
    return 60.0 if response.status_code == 429 or "rate limit" in response.text.lower() else None
