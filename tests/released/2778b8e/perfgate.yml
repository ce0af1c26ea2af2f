benchmarks: [tests/perf]
benchmark_args: -p no:randomly
accuracy: tests/accuracy
accuracy_args: [-m, quick]
build: make
build_cache: ~/.cache/perfgate
data: [testdata]
env: {OMP_NUM_THREADS: 1}
python_path: python
external: torch
machine: box
gpu_timer: events
budget: 600
timeout: 30
build_timeout: 900
threshold: 3%
call_time_threshold: 6%
memory_threshold: 7%
first_call_threshold: 50%
build_time_threshold: 25%
fail_on: [slower, wrong]
overrides:
  - {runner: "arm-*", cases: "*sort*", threshold: 5%, fail_on: []}
commands:
  - {name: table, run: ./table, output: times.csv, format: csv, csv: {key: kernel, value: GB/s, unit: GB/s}, better: bigger}
affected: auto
csv: {key: [kernel, size], value: time}
better: smaller
host_memory_threshold: 30%
import_time_threshold: 40%
moved_code: warn
baselines: perf/baselines
scripts: ["bench/*.py", bench/attention.py --size small]
helpers: ["bench.timing:once", {function: "bench.timing:Timer.run", unit: us, returns: times}]
references: ["*old_kernel*", "!*ours*"]
asv: benchmarks/asv.conf.json
unprobed: ["*sort*"]
