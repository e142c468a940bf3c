# Builds what a candidate would hold, and runs the release profile on it. The variants, the shards
# and the Pythons come from packaging/, release/policy.toml and ci/matrix.toml.
name: Wheels

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: wheels-${{ github.ref }}
  cancel-in-progress: true

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      targets: ${{ steps.plan.outputs.targets }}
      shards: ${{ steps.plan.outputs.shards }}
      pythons: ${{ steps.plan.outputs.pythons }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: plan
        run: ci/nox -s plan >> "$GITHUB_OUTPUT"

  build:
    name: Build ${{ matrix.target }}
    needs: plan
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      matrix:
        target: ${{ fromJSON(needs.plan.outputs.targets) }}
    env:
      TARGET: ${{ matrix.target }}
      PYTHON: python3.11
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "${{ join(fromJSON(needs.plan.outputs.pythons), fromJSON('\"\\n\"')) }}"
      # Arm's wheels are cross-built, as rc builds them, so that the evidence is about its bytes.
      - run: ci/nox -s build -- "$TARGET" --platform all --engine cibuildwheel
      - run: ci/nox -s build -- "$TARGET" --platform all --engine host --dist build/host
      - run: ci/nox -s diff -- dist build/host
      # Every job makes the same sdist, so later jobs can merge the artifacts.
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: dist-${{ matrix.target }}
          path: dist

  shard:
    name: Matrix ${{ matrix.shard }}
    needs: [plan, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    env:
      SHARD: ${{ matrix.shard }}
      # Runs the sanitizers, and every other cell that names no Python. Without this, they would
      # get whichever of the Pythons below comes last.
      PYTHON: python3.11
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "${{ join(fromJSON(needs.plan.outputs.pythons), fromJSON('\"\\n\"')) }}"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - run: ci/nox -s matrix -- --profile release --shard "$SHARD"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: run-${{ strategy.job-index }}
          path: dist/matrix

  # The shards run the Arm wheels under QEMU at most. A pass on a real processor replaces that.
  arm:
    name: Matrix on Arm
    needs: [plan, build]
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 90
    env:
      PYTHON: python3.11
      MATRIX_DEBIAN_MIRROR: ${{ vars.DEBIAN_MIRROR }} # for the kernel with 16 KiB pages
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "${{ join(fromJSON(needs.plan.outputs.pythons), fromJSON('\"\\n\"')) }}"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - run: sudo apt-get update && sudo apt-get install --yes debian-archive-keyring
      - run: >-
          ci/nox -s matrix -- --profile release
          --cell '*-aarch64*' --cell cpu-asan --cell cpu-tsan --cell cpu-guard
      # The GPU job's report has the same name.
      - if: ${{ !cancelled() }}
        run: mv dist/matrix/release-part dist/matrix/release-arm
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: run-arm
          path: dist/matrix

  # Optional: set the variable GPU_RUNNER to a runner's label. No pull request's code runs there.
  gpu:
    name: Matrix on a GPU
    if: vars.GPU_RUNNER != '' && github.event_name != 'pull_request'
    needs: build
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - run: ci/nox -s matrix -- --profile release --cell '*-real'
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: run-gpu
          path: dist/matrix

  merge:
    name: Evidence
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    needs: [build, shard, arm, gpu]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: run-*
          merge-multiple: true
          path: dist/matrix
      - run: ci/nox -s audit -- dist/*.whl
      - run: ci/nox -s matrix -- --merge dist/matrix/*
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: tested
          path: dist
