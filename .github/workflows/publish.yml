# Uploads a candidate whose vote has passed. It builds nothing. docs/pipeline/workflows.md has the set-up.
name: Publish

on:
  workflow_dispatch:
    inputs:
      candidate:
        description: The candidate's URL
        required: true
      sha256:
        description: The manifest's SHA-256, from the call to vote
        required: true
      thread:
        description: The path in this repository of the exported vote thread
        required: true
      record:
        description: The path in this repository of a folder with rulings.toml or reports/
      waivers:
        description: VARIANT=REASON for each GPU variant that no real GPU has tested, separated by ;

permissions: {}

concurrency:
  group: publish

jobs:
  publish:
    name: Publish
    runs-on: ubuntu-24.04
    timeout-minutes: 90 # well above --patience
    environment: release # it requires an approval, and the index trusts it
    permissions:
      contents: read
      id-token: write # twine exchanges it for a short-lived upload token
    env:
      CANDIDATE: ${{ inputs.candidate }}
      SHA256: ${{ inputs.sha256 }}
      THREAD: ${{ inputs.thread }}
      RECORD: ${{ inputs.record }}
      WAIVERS: ${{ inputs.waivers }}
      UPLOAD_URL: ${{ vars.UPLOAD_URL }}
      PYTHONPATH: release/src
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.11"
      # Any code that runs in this job could upload, so it uses no nox and builds nothing.
      - run: >-
          python -m pip install --require-hashes --only-binary :all:
          --requirement .github/publish-requirements.txt
      - run: >-
          python -P -m tenure_release verify "$CANDIDATE" --keys release/KEYS --expect "$SHA256" --quick
          --save dist/rc/voted
      - if: inputs.record
        run: cp -r -- "$RECORD" dist/rc/voted.record
      - run: |
          IFS=';' read -ra waivers <<< "$WAIVERS"
          python -P -m tenure_release publish dist/rc/voted --thread "$THREAD" \
            --repository-url "$UPLOAD_URL" "${waivers[@]/#/--waive=}"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: record
          path: dist/rc/*.record
