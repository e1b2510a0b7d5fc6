# Copy to .github/workflows/kscan.yml, and point each `your-org/kscan@main` at your copy of kscan.
name: kscan

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]

permissions:
  contents: read

env:
  # To confirm through your own tests, name a command that builds the project and runs them on the GPU,
  # such as `pip install --no-build-isolation . && pytest tests/test_kernels.py`. Otherwise kscan builds repros.
  KSCAN_TEST_COMMAND: ""

concurrency:
  # Adding a label must not cancel a run that is under way.
  group: kscan-${{ github.ref }}-${{ github.event.label.name }}
  cancel-in-progress: true

jobs:
  scan:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    outputs:
      findings: ${{ steps.scan.outputs.findings }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # kscan compares with the commit at which the branch left its base
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - id: scan
        uses: your-org/kscan@main
        with:
          args: --fail-on-skipped

      - name: Install nvcc, and torch for its headers
        if: steps.scan.outputs.findings != '0' && env.KSCAN_TEST_COMMAND == ''
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends nvidia-cuda-toolkit
          pip install torch
      - if: steps.scan.outputs.findings != '0' && env.KSCAN_TEST_COMMAND == ''
        uses: your-org/kscan@main
        with:
          command: repro

  confirm:
    needs: scan
    # This job runs the pull request's code on your own machine. For a fork it runs only when a maintainer adds the
    # label `kscan-confirm`, and only for the commit that was there at that moment. A fork can also edit this file,
    # so keep "Require approval for all external contributors" on, under Settings > Actions > General.
    if: >-
      needs.scan.outputs.findings != '0' && (
        github.event.pull_request.head.repo.full_name == github.repository ||
        (github.event.action == 'labeled' && github.event.label.name == 'kscan-confirm')
      )
    runs-on: [self-hosted, gpu]
    timeout-minutes: 30
    steps:
      - if: env.KSCAN_TEST_COMMAND != ''
        uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: your-org/kscan@main
        with:
          command: confirm
          run: ${{ env.KSCAN_TEST_COMMAND }}
