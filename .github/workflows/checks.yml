name: Checks

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  nox:
    name: ${{ matrix.session }} on ${{ matrix.runner }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        session: [lint, portability, workflows, docs, tests, voting, adoption, ecosystem, rehearse, install_from_git]
        runner: [ubuntu-24.04]
        python: ["3.11"]
        # What the README tells a new user to run, on Arm and without the GIL.
        include:
          - { session: tests, runner: ubuntu-24.04-arm, python: "3.11" }
          - { session: rehearse, runner: ubuntu-24.04-arm, python: "3.11" }
          - { session: install_from_git, runner: ubuntu-24.04-arm, python: "3.11" }
          - { session: install_from_git, runner: ubuntu-24.04-arm, python: "3.14t" }
          - { session: rehearse, runner: ubuntu-24.04, python: "3.14t" }
          - { session: install_from_git, runner: ubuntu-24.04, python: "3.14t" }
    env:
      SESSION: ${{ matrix.session }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: ${{ matrix.python }}
      - if: matrix.session == 'adoption'
        run: sudo apt-get update && sudo apt-get install --yes subversion
      - run: ci/nox -s "$SESSION"

  # Voters run verify, tally and audit on their own machines. ci/nox needs a POSIX shell.
  voter:
    name: voter on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, windows-2025, ubuntu-24.04-arm]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.13"
      - run: gpg --version
      - run: python -m pip install --constraint ci/constraints.txt nox
      - run: python -m nox -s voter
