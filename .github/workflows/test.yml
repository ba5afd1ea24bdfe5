# Everything in .ci/run but the cluster's tests, which need cgroup v1. Hosted runners have v2.
name: test
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", targets: check test matrix}
          - {python: "3.13", targets: test}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: python:${{ matrix.python }}-bookworm
      # The agents' tests make PID namespaces, and wait for orphans to be reaped.
      options: --init --cap-add SYS_ADMIN --security-opt apparmor=unconfined
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # some tests run the last release beside this one
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/install
      - run: make ${{ matrix.targets }}
