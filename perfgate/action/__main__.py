import os
import sys

from perfgate.action.inputs import Inputs
from perfgate.action.measuring import measure, prepare
from perfgate.action.reporting import report, write_page
from perfgate.cli import exit_with

step = {"prepare": prepare, "measure": measure, "page": write_page, "report": report}[sys.argv[1]]
exit_with(lambda: step(Inputs(os.environ)))
