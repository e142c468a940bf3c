# Uploads a candidate whose vote has passed, with PEP 740 attestations. It builds nothing.
# Any project can copy this file. docs/pipeline/workflows.md in Tenure's manual has the set-up.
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
      id-token: write # exchanged for Sigstore's certificate, and for a short-lived upload token
    env:
      CANDIDATE: ${{ inputs.candidate }}
      SHA256: ${{ inputs.sha256 }}
      THREAD: ${{ inputs.thread }}
      RECORD: ${{ inputs.record }}
      WAIVERS: ${{ inputs.waivers }}
      UPLOAD_URL: ${{ vars.UPLOAD_URL }}
      PYTHONPATH: release/src # Tenure runs its own checkout; other projects can leave this out
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0 # the vote is counted only if the roster is that of the candidate's commit
          submodules: recursive
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.11"
      # Any code that runs in this job could upload, so it uses no nox and builds nothing.
      - name: Install
        run: >-
          python -m pip install --require-hashes --only-binary :all:
          --requirement .github/publish-requirements.txt
      - name: Download and verify
        run: >-
          python -P -m tenure_release verify "$CANDIDATE" --keys release/KEYS --expect "$SHA256" --quick
          --save dist/rc/voted
      - name: Add the rulings and reports
        if: inputs.record
        run: cp -r -- "$RECORD" dist/rc/voted.record
      # An attestation goes into a public log for good, so a dry run must pass before any is made.
      # The signer writes beside each file and a candidate never changes, so it signs copies.
      - name: Attest and upload
        run: |
          IFS=';' read -ra waivers <<< "$WAIVERS"
          publish() {
            python -P -m tenure_release publish dist/rc/voted --source . --thread "$THREAD" \
              --repository-url "$UPLOAD_URL" "${waivers[@]/#/--waive=}" "$@"
          }
          publish --dry-run
          mkdir dist/rc/attested
          cp dist/rc/voted/*.whl dist/rc/voted/*.tar.gz dist/rc/attested
          python -P -m pypi_attestations sign dist/rc/attested/*
          publish --attestations dist/rc/attested
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: record
          path: dist/rc/*.record
