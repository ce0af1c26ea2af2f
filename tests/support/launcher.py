"""Running the command in a fork of a process that has imported it already, which saves a sixth of each check."""

import multiprocessing
import os
import sys
import tempfile

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    ["perfgate.cli", "perfgate.cli.outputs", "perfgate.commands.update", "pynvml", "typer._adapters", __name__]
)


def run(arguments, cwd, env):
    """Returns the exit status and the output."""
    with tempfile.NamedTemporaryFile("w+") as output:
        process = _context.Process(target=_main, args=(arguments, cwd, env, output.name))
        process.start()
        process.join()
        return process.exitcode, output.read()


def _main(arguments, cwd, env, output):
    from perfgate.cli import main
    from perfgate.layouts import pool

    pool._LINKING_SECONDS = 0  # one layout for each place in a cache line, which is all that a virtual clock needs
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    descriptor = os.open(output, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(descriptor, stream)
    sys.argv[:] = ["perfgate", *arguments]
    main()
