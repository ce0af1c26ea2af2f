"""The real clocks. A library that freezes time replaces every name that is bound to one, and cannot see these."""

import functools
import time

now = functools.partial(time.perf_counter)
thread_seconds = functools.partial(time.thread_time)
process_seconds = functools.partial(time.process_time)
seconds_of = functools.partial(time.clock_gettime)
sleep = functools.partial(time.sleep)
