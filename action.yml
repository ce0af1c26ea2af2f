name: perfgate
description: Test the accuracy and speed of GPU and CPU kernels, before against after, and keep one comment on the pull request.
branding:
  icon: activity
  color: green

inputs:
  mode:
    description: "`all` measures and posts. `measure` measures and uploads. `report` downloads, merges and posts. `request` answers a /perfgate comment, and fails in a pull request's run until there is one. `code` compares Triton and CUDA C++ kernels, with no GPU."
    default: all
  python:
    description: The Python that has the project's dependencies, 3.10 or newer. It is not changed.
    default: python3
  wheels:
    description: A folder of wheels to install perfgate's dependencies from, for a runner with no internet.
    default: ""
  base:
    description: The commit to compare with, or a branch for its merge base. By default the event decides.
    default: ""
  level:
    description: core or comprehensive.
    default: core
  budget:
    description: Stop measuring after this many seconds.
    default: ""
  runner:
    description: This runner's name in the report. By default the machine's.
    default: ""
  shard:
    description: I/N. This job measures the Ith of N parts of the runner's cases.
    default: ""
  gpus:
    description: How many of the host's GPUs to time on, or `all`.
    default: "1"
  jobs:
    description: How many jobs gate this pull request. They share the 1% chance of a false alarm.
    default: ${{ strategy.job-total }}
  args:
    description: More arguments for `perfgate check` or `perfgate code`, such as paths, -k or --with.
    default: ""
  expect:
    description: For `report`, the runners that must be there, separated by commas. With it, `request` also posts a fork's report.
    default: ""
  measured:
    description: For `report`, the measuring jobs' `needs.<job>.result`. It lets one failed job be run again alone.
    default: ""
  comment:
    description: Whether to post the comment, true or false; or `changes`, to make none while nothing has changed.
    default: "true"
  pull-request:
    description: The number of the pull request to comment on. By default the event's.
    default: ""
  key:
    description: Workflows with different keys keep separate comments and artifacts.
    default: default
  accept-label:
    description: The label with which a maintainer accepts one commit's slowdowns and changed results. Empty turns that off.
    default: perfgate-accept
  upload:
    description: Whether to upload and download artifacts, true or false.
    default: "true"
  results:
    description: A folder to hand results over in, for `measure` and `report` with `upload` off.
    default: ""
  workflow:
    description: For `request`, the file name of the workflow that measures.
    default: perfgate.yml
  github-token:
    description: Needs `pull-requests` write permission. The step that measures is not given it.
    default: ${{ github.token }}

outputs:
  verdict:
    description: passed, failed or incomplete.
    value: ${{ steps.report.outputs.verdict }}
  counts:
    description: A JSON object with the number of cases of each verdict.
    value: ${{ steps.report.outputs.counts }}
  result:
    description: The path of this job's JSON result.
    value: ${{ steps.prepare.outputs.result }}
  report:
    description: The path of the markdown report.
    value: ${{ steps.report.outputs.report }}
  page:
    description: The path of the HTML report.
    value: ${{ steps.page.outputs.page }}

runs:
  using: composite
  steps:
    - name: Install perfgate
      id: install
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        WHEELS: ${{ inputs.wheels }}
      run: |
        home=$(mktemp -d "$RUNNER_TEMP/perfgate.XXXXXX")
        options=(--quiet --disable-pip-version-check --no-compile)
        if [ -n "$WHEELS" ]; then options+=(--no-index --find-links "$WHEELS"); fi
        "$PYTHON" -I -m venv --without-pip "$home/venv"
        if "$PYTHON" -I -m pip --python "$home/venv/bin/python" --version >/dev/null 2>&1; then
          "$PYTHON" -I -m pip --python "$home/venv/bin/python" install "${options[@]}" --ignore-installed "$GITHUB_ACTION_PATH"
        else
          "$home/venv/bin/python" -I -m ensurepip >/dev/null
          "$home/venv/bin/python" -I -m pip install "${options[@]}" "$GITHUB_ACTION_PATH"
        fi
        echo "home=$home" >> "$GITHUB_OUTPUT"

    - name: Ask for a measurement
      id: request
      if: inputs.mode == 'request'
      shell: bash
      env:
        PERFGATE_HOME: ${{ steps.install.outputs.home }}
        PERFGATE_INPUT_WORKFLOW: ${{ inputs.workflow }}
        PERFGATE_INPUT_EXPECT: ${{ inputs.expect }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
      run: exec "$PERFGATE_HOME/venv/bin/python" -I -m perfgate.action request

    - name: Fetch the base of the kernels
      id: base
      if: inputs.mode == 'code'
      shell: bash
      env:
        PERFGATE_HOME: ${{ steps.install.outputs.home }}
        PERFGATE_INPUT_BASE: ${{ inputs.base }}
        PERFGATE_INPUT_ARGS: ${{ inputs.args }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
      run: exec "$PERFGATE_HOME/venv/bin/python" -I -m perfgate.action base

    - name: Compile the kernels
      if: inputs.mode == 'code'
      shell: bash
      env:
        PERFGATE_HOME: ${{ steps.install.outputs.home }}
        PERFGATE_INPUT_BASE: ${{ steps.base.outputs.base }}
        PERFGATE_INPUT_PYTHON: ${{ inputs.python }}
        PERFGATE_INPUT_ARGS: ${{ inputs.args }}
      run: exec env -u GITHUB_TOKEN -u GH_TOKEN "$PERFGATE_HOME/venv/bin/python" -I -m perfgate.action code

    - name: Fetch the base
      id: prepare
      if: inputs.mode != 'report' && inputs.mode != 'request' && inputs.mode != 'code'
      shell: bash
      env:
        PERFGATE_HOME: ${{ steps.install.outputs.home }}
        PERFGATE_INPUT_MODE: ${{ inputs.mode }}
        PERFGATE_INPUT_KEY: ${{ inputs.key }}
        PERFGATE_INPUT_RESULTS: ${{ inputs.results }}
        PERFGATE_INPUT_BASE: ${{ inputs.base }}
        PERFGATE_INPUT_RUNNER: ${{ inputs.runner }}
        PERFGATE_INPUT_SHARD: ${{ inputs.shard }}
        PERFGATE_INPUT_ARGS: ${{ inputs.args }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
      run: exec "$PERFGATE_HOME/venv/bin/python" -I -m perfgate.action prepare

    - name: Measure
      if: steps.prepare.outputs.ready == 'true'
      shell: bash
      env:
        PERFGATE_HOME: ${{ steps.install.outputs.home }}
        PERFGATE_INPUT_RESULT: ${{ steps.prepare.outputs.result }}
        PERFGATE_INPUT_BASE: ${{ steps.prepare.outputs.base }}
        PERFGATE_INPUT_PYTHON: ${{ inputs.python }}
        PERFGATE_INPUT_LEVEL: ${{ inputs.level }}
        PERFGATE_INPUT_BUDGET: ${{ inputs.budget }}
        PERFGATE_INPUT_RUNNER: ${{ inputs.runner }}
        PERFGATE_INPUT_SHARD: ${{ inputs.shard }}
        PERFGATE_INPUT_GPUS: ${{ inputs.gpus }}
        PERFGATE_INPUT_JOBS: ${{ inputs.jobs }}
        PERFGATE_INPUT_ARGS: ${{ inputs.args }}
      run: exec env -u GITHUB_TOKEN -u GH_TOKEN "$PERFGATE_HOME/venv/bin/python" -I -m perfgate.action measure

    - name: Upload the result
      id: upload
      if: always() && steps.prepare.outputs.result != '' && inputs.upload == 'true'
      continue-on-error: ${{ inputs.mode == 'all' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.prepare.outputs.artifact }}
        path: ${{ steps.prepare.outputs.result }}
        if-no-files-found: error

    # Another run's artifacts, and those of this run's earlier attempts, are given only to a token.
    - name: Download the results
      id: download
      if: (inputs.mode == 'report' || steps.request.outputs.run != '') && inputs.upload == 'true'
      continue-on-error: true # the comment then names the missing runners
      uses: actions/download-artifact@v8
      with:
        pattern: perfgate--${{ inputs.key }}--*
        path: ${{ inputs.results || format('{0}/results', steps.install.outputs.home) }}
        run-id: ${{ steps.request.outputs.run || github.event.workflow_run.id || github.run_id }}
        github-token: ${{ (steps.request.outputs.run || github.event.workflow_run.id || github.run_attempt != '1') && inputs.github-token || '' }}

    - name: Download the results without `actions` permission
      if: steps.download.outcome == 'failure' && !steps.request.outputs.run && !github.event.workflow_run.id
      continue-on-error: true
      uses: actions/download-artifact@v8
      with:
        pattern: perfgate--${{ inputs.key }}--*
        path: ${{ inputs.results || format('{0}/results', steps.install.outputs.home) }}

    - name: Write the page
      id: page
      if: ${{ !cancelled() && steps.install.outputs.home != '' && inputs.mode != 'measure' && (inputs.mode != 'request' || steps.request.outputs.run != '') && inputs.mode != 'code' }}
      continue-on-error: true
      shell: bash
      env:
        PERFGATE_HOME: ${{ steps.install.outputs.home }}
        PERFGATE_INPUT_MODE: ${{ inputs.mode }}
        PERFGATE_INPUT_KEY: ${{ inputs.key }}
        PERFGATE_INPUT_RESULTS: ${{ inputs.results }}
        PERFGATE_INPUT_EXPECT: ${{ inputs.expect }}
        PERFGATE_INPUT_MEASURED: ${{ inputs.measured }}
        PERFGATE_INPUT_COMMENT: "false"
        PERFGATE_INPUT_PULL_REQUEST: ${{ inputs.pull-request }}
        PERFGATE_INPUT_ACCEPT_LABEL: ${{ inputs.accept-label }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
      run: exec "$PERFGATE_HOME/venv/bin/python" -I -m perfgate.action page

    - name: Upload the page
      id: upload-page
      if: ${{ !cancelled() && steps.page.outputs.page != '' && inputs.upload == 'true' }}
      continue-on-error: true
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.page.outputs.artifact }}
        path: ${{ steps.page.outputs.page }}

    - name: Report
      id: report
      if: always() && steps.install.outputs.home != '' && (inputs.mode != 'request' || steps.request.outputs.run != '') && inputs.mode != 'code'
      shell: bash
      env:
        PERFGATE_HOME: ${{ steps.install.outputs.home }}
        PERFGATE_INPUT_MODE: ${{ inputs.mode }}
        PERFGATE_INPUT_KEY: ${{ inputs.key }}
        PERFGATE_INPUT_RESULTS: ${{ inputs.results }}
        PERFGATE_INPUT_EXPECT: ${{ inputs.expect }}
        PERFGATE_INPUT_MEASURED: ${{ inputs.measured }}
        PERFGATE_INPUT_COMMENT: ${{ inputs.comment }}
        PERFGATE_INPUT_PULL_REQUEST: ${{ inputs.pull-request }}
        PERFGATE_INPUT_ACCEPT_LABEL: ${{ inputs.accept-label }}
        PERFGATE_INPUT_UPLOADED: ${{ steps.upload.outcome }}
        PERFGATE_INPUT_PAGE_URL: ${{ steps.upload-page.outputs.artifact-url }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
      run: exec "$PERFGATE_HOME/venv/bin/python" -I -m perfgate.action report
