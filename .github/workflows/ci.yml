name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      GOTOOLCHAIN: auto # the version in go.mod
    # No action is used, so there is no other party's code to pin, and no step gets a token.
    steps:
      - name: Check out
        run: |
          git init --quiet .
          git fetch --quiet "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_SHA"
          git checkout --quiet FETCH_HEAD
      - name: Let the tests' ordinary user make namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Test and lint
        run: .ci/run
