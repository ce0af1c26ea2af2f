name: refresh baselines
on:
  workflow_dispatch:
permissions: {}
jobs:
  measure:
    strategy:
      fail-fast: false
      matrix:
        runner: [h100, arm, x86]
    runs-on: [self-hosted, "${{ matrix.runner }}"]
    timeout-minutes: 180
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./
        with:
          mode: measure
          runner: ${{ matrix.runner }}
          jobs: 3
          gpus: all
          level: comprehensive

  propose:
    needs: measure
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: pipx install .
      - name: Open a pull request with what has changed
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          run="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
          perfgate update-baselines --from "$run" | tee "$RUNNER_TEMP/update.txt"
          git add baselines
          if git diff --cached --quiet; then exit 0; fi
          git switch --create "baselines-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --message "Refresh the baselines"
          gh auth setup-git
          git push --set-upstream origin HEAD
          absorbed=$(grep -c '^slowdown absorbed' "$RUNNER_TEMP/update.txt" || true)
          gh pr create --base "$GITHUB_REF_NAME" --title "Refresh the baselines" \
            --body "Measured in $run, whose log lists the $absorbed slowdowns that merging this accepts."
