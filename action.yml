name: perfgate
description: Test the accuracy and speed of GPU and CPU kernels, before against after, and keep one comment on the pull request.
branding:
  icon: activity
  color: green

inputs:
  python:
    description: The Python that has the project's dependencies, 3.10 or newer. It is not changed.
    default: python3
  base:
    description: The commit to compare with. By default the event decides.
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
  jobs:
    description: How many jobs gate this pull request. They share the 1% chance of a false alarm.
    default: "1"
  args:
    description: More arguments for `perfgate check`, such as paths or -k.
    default: ""
  comment:
    description: Whether to post the comment, true or false.
    default: "true"
  key:
    description: Jobs with different keys keep separate comments.
    default: default
  github-token:
    description: Needs `pull-requests` write permission. Only the step that posts sees it.
    default: ${{ github.token }}

outputs:
  verdict:
    description: passed, failed or incomplete.
    value: ${{ steps.report.outputs.verdict }}
  result:
    description: The path of the JSON result.
    value: ${{ steps.report.outputs.result }}
  report:
    description: The path of the markdown report.
    value: ${{ steps.report.outputs.report }}

runs:
  using: composite
  steps:
    - name: Install perfgate
      id: install
      shell: bash
      env:
        PERFGATE_INPUT_PYTHON: ${{ inputs.python }}
      run: |
        home=$(mktemp -d "$RUNNER_TEMP/perfgate.XXXXXX")
        "$PERFGATE_INPUT_PYTHON" -m venv "$home/venv"
        "$home/venv/bin/python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        echo "home=$home" >> "$GITHUB_OUTPUT"

    - name: Measure
      shell: bash
      env:
        PERFGATE_HOME: ${{ steps.install.outputs.home }}
        PERFGATE_INPUT_PYTHON: ${{ inputs.python }}
        PERFGATE_INPUT_BASE: ${{ inputs.base }}
        PERFGATE_INPUT_LEVEL: ${{ inputs.level }}
        PERFGATE_INPUT_BUDGET: ${{ inputs.budget }}
        PERFGATE_INPUT_RUNNER: ${{ inputs.runner }}
        PERFGATE_INPUT_JOBS: ${{ inputs.jobs }}
        PERFGATE_INPUT_ARGS: ${{ inputs.args }}
      run: exec "$PERFGATE_HOME/venv/bin/python" -I -m perfgate.github.action measure "$PERFGATE_HOME/result.json"

    - name: Report
      id: report
      shell: bash
      env:
        PERFGATE_HOME: ${{ steps.install.outputs.home }}
        PERFGATE_INPUT_COMMENT: ${{ inputs.comment }}
        PERFGATE_INPUT_KEY: ${{ inputs.key }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
      run: exec "$PERFGATE_HOME/venv/bin/python" -I -m perfgate.github.action report "$PERFGATE_HOME/result.json"
