"""A loopback stand-in for the part of GitHub's API that perfgate uses."""

import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

BOT = {"login": "github-actions[bot]"}
TOKEN = "test-token"


class GitHub:
    def __init__(self):
        self.comments = []
        self.requests = []
        self.faults = []  # each (method, status, headers, whether the request takes effect), used once
        self.user = None  # None: a workflow's token, which may not ask who it is
        self.app = BOT  # who that token writes as
        self.link_origin = None
        self.documents = {}  # by path under the repository: JSON, bytes, or a URL to redirect to
        self.sent = []  # each request's method, URL, body and headers
        self.meanwhile = {}  # by method: what happens once, just before such a request is answered
        self._ids = itertools.count(1)
        self._server = HTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def environment(self, **changes):
        usual = {
            "API_URL": self.url,
            "TOKEN": TOKEN,
            "REPOSITORY": "owner/demo",
            "REF": "refs/pull/7/merge",
            "RUN_ID": "100",
        }
        return {f"GITHUB_{name}": value for name, value in (usual | changes).items()}

    def add(self, body, user=BOT):
        self.comments.append({"id": next(self._ids), "body": body, "user": user})
        return self.comments[-1]

    @property
    def writes(self):
        return [method for method, _ in self.requests if method != "GET"]

    def _answer(self, method, url, body):
        if url.path == "/user":
            return (
                (200, self.user, {}) if self.user else (403, {"message": "Resource not accessible by integration"}, {})
            )
        if len(body.get("body", "")) > 65536:
            return 422, {"message": "Body is too long"}, {}
        if url.path == "/repos/owner/demo/issues/7/comments":
            if method == "POST":
                return 201, self.add(body["body"], self.user or self.app), {}
            query = {name: int(value[0]) for name, value in parse_qs(url.query).items()}
            size, page = min(query.get("per_page", 30), 100), query.get("page", 1)
            link = f'<{self.link_origin or self.url}{url.path}?per_page={size}&page={page + 1}>; rel="next"'
            return (
                200,
                self.comments[(page - 1) * size : page * size],
                {"Link": link} if page * size < len(self.comments) else {},
            )
        if method == "POST" and url.path.endswith("/rerun"):
            return 201, b"", {}
        document = self.documents.get(url.path.removeprefix("/repos/owner/demo"))
        if document is not None:
            return (302, {}, {"Location": document}) if isinstance(document, str) else (200, document, {})
        match = re.fullmatch(r"/repos/owner/demo/issues/comments/(\d+)", url.path)
        for comment in self.comments:
            if match and method == "PATCH" and comment["id"] == int(match[1]):
                comment["body"] = body["body"]
                return 200, comment, {}
            if match and method == "DELETE" and comment["id"] == int(match[1]):
                self.comments.remove(comment)
                return 204, b"", {}
        return 404, {"message": "Not Found"}, {}

    def _handler(self):
        github = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
                url = urlsplit(self.path)
                github.requests.append((self.command, url.path))
                github.sent.append((self.command, url, body, dict(self.headers)))
                github.meanwhile.pop(self.command, lambda: None)()
                fault = next((f for f in github.faults if f[0] == self.command and url.path != "/user"), None)
                if self.headers["Authorization"] != f"Bearer {TOKEN}" and url.path != "/storage":
                    status, answer, headers = 401, {"message": "Bad credentials"}, {}
                elif not fault or fault[3]:
                    status, answer, headers = github._answer(self.command, url, body)
                if fault:
                    github.faults.remove(fault)
                    status, answer, headers = fault[1], {"message": "fault"}, fault[2]
                if status is None:  # the reply is lost
                    return
                data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(data)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = do_PATCH = do_DELETE = respond

            def log_message(self, *_):
                pass

        return Handler
