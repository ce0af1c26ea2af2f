# A maintainer's `/perfgate` comment runs the pull request's own workflow again. No code of the pull request runs here.
name: perfgate on request
on:
  issue_comment:
    types: [created]
permissions: {}
jobs:
  request:
    if: github.event.issue.pull_request && startsWith(github.event.comment.body, '/perfgate')
    runs-on: ubuntu-latest
    permissions:
      actions: write
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v7 # of the default branch, for the action itself
        with:
          persist-credentials: false
      - uses: ./
        with:
          mode: request
          expect: h100, arm, x86 # for a fork, this job waits for the run and posts its report
