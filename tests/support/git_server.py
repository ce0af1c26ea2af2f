"""A loopback git server, with LFS, that demands a token; and checkouts as actions/checkout makes them."""

import base64
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.github import TOKEN

AUTHORIZATION = "Basic " + base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
_SETTINGS = "'uploadpack.allowAnySHA1InWant=true' 'uploadpack.allowFilter=true'"


class GitServer:
    def __init__(self):
        self.repositories = {}  # working trees, by name
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def serve(self, name, project):
        self.repositories[name] = project.root
        return f"{self.url}/{name}"

    def checkout(self, project, branch, *options, then=()):
        """At depth 1, leaving no credentials. `then` are more git commands that have the token."""
        folder = project.root.with_name("workspace")
        token = ["-c", f"http.{self.url}/.extraheader=Authorization: {AUTHORIZATION}"]
        project.git(
            *token, "clone", "-q", "--depth=1", "-b", branch, *options, self.serve("demo", project), str(folder)
        )
        for command in then:
            project.git("-C", str(folder), *token, *command.split())
        return folder

    def _answer(self, request, body):
        if request.headers["Authorization"] != AUTHORIZATION:
            return 401, {"WWW-Authenticate": "Basic"}, b""
        name, _, rest = request.path[1:].partition("/")
        folder, (path, _, query) = self.repositories[name.removesuffix(".git")] / ".git", rest.partition("?")
        if path == "info/lfs/objects/batch":
            link = {"header": {"Authorization": AUTHORIZATION}}
            objects = [
                item | {"actions": {"download": link | {"href": f"{self.url}/{name}/lfs/{item['oid']}"}}}
                for item in json.loads(body)["objects"]
            ]
            return 200, {"Content-Type": "application/vnd.git-lfs+json"}, json.dumps({"objects": objects}).encode()
        if path.startswith("lfs/"):
            return 200, {}, next(folder.glob(f"lfs/objects/*/*/{path[4:]}")).read_bytes()
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_CONFIG_PARAMETERS": _SETTINGS,
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "PATH_INFO": f"/{path}",
            "QUERY_STRING": query,
            "REQUEST_METHOD": request.command,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
        }
        head, _, data = subprocess.check_output(["git", "http-backend"], input=body, env=env).partition(b"\r\n\r\n")
        return 200, dict(line.split(": ", 1) for line in head.decode().splitlines()), data

    def _handler(self):
        server = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, headers, data = server._answer(self, body)
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(data)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = respond

            def log_message(self, *_):
                pass

        return Handler
