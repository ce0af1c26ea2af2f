"""The command in a pseudo-terminal of its own, as a person runs it."""

import fcntl
import os
import pty
import re
import select
import signal
import subprocess
import termios

_PATIENCE = 120  # seconds
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def _take_the_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # tests that a script has put in the background ignore it


class Terminal:
    def __init__(self, project, *arguments):
        self._master, self._own = pty.openpty()
        self.process = subprocess.Popen(
            [project.python, "-m", "perfgate", *arguments],
            cwd=project.root,
            env=project.env | {"TERM": "xterm", "COLUMNS": "200"},
            stdin=self._own,
            stdout=self._own,
            stderr=self._own,
            start_new_session=True,
            preexec_fn=_take_the_terminal,
        )

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._master)[3] & termios.ECHO)

    def type(self, keys):
        os.write(self._master, keys.encode())

    def until(self, text):
        """All that it has shown since the last time."""
        shown = b""
        while text.encode() not in shown:
            assert select.select([self._master], [], [], _PATIENCE)[0], shown.decode()
            shown += os.read(self._master, 1 << 16)
        return _ESCAPES.sub("", shown.decode(errors="replace"))

    def close(self):
        self.process.terminate()
        self.process.wait()
        os.close(self._master)
        os.close(self._own)
