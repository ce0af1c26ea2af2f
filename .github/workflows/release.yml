# Publishing the release v1.2.3 moves the tag v1 to it.
name: release
on:
  release:
    types: [released]
permissions: {}
jobs:
  move-tag:
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          version=$(sed -n 's/^version = "\(.*\)"$/\1/p' pyproject.toml)
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The release is $GITHUB_REF_NAME, and pyproject.toml has the version $version."
            exit 1
          fi
          major="v${version%%.*}" refs="repos/$GITHUB_REPOSITORY/git/refs"
          gh api --method PATCH "$refs/tags/$major" -f sha="$GITHUB_SHA" -F force=true && exit
          gh api "$refs" -f ref="refs/tags/$major" -f sha="$GITHUB_SHA" && exit
          # GitHub may refuse a workflow's token where the commits' workflow files differ.
          echo "::error::$major was not moved. Run: git push --force origin $GITHUB_SHA:refs/tags/$major"
          exit 1
