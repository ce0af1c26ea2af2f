import os
import sys

from perfgate.action.compiling import compile_kernels, fetch_base
from perfgate.action.inputs import Inputs
from perfgate.action.measuring import measure, prepare
from perfgate.action.reporting import report, write_page
from perfgate.action.requesting import request
from perfgate.cli import exit_with

steps = {"prepare": prepare, "measure": measure, "page": write_page, "report": report, "request": request}
steps |= {"base": fetch_base, "code": compile_kernels}
exit_with(lambda: steps[sys.argv[1]](Inputs(os.environ)))
