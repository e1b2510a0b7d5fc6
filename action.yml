name: kscan
description: Find 32-bit index overflows and launch faults in GPU kernels, and confirm them on a GPU.

inputs:
  command:
    description: >-
      `scan` annotates the findings. `repro` builds their repros and uploads the bundle.
      `confirm` downloads the bundle, runs it on a GPU, and fails if a finding is confirmed.
    default: scan
  paths:
    description: Files and folders to scan, one to a line.
    default: .
  diff:
    description: >-
      Report only findings introduced since the branch left this ref. The default is a pull request's base;
      with an empty value, and on other events, every finding is reported.
    default: ${{ github.base_ref && format('origin/{0}', github.base_ref) || '' }}
  args:
    description: More flags for kscan, split at white space.
    default: ""
  fail-on-findings:
    description: Whether `scan` fails when it reports a finding.
    default: "false"
  sarif-file:
    description: >-
      A file to which `scan` also writes a SARIF report. A job that uploads it needs the permission
      `security-events: write`.
    default: ""
  run:
    description: >-
      For `confirm`: a shell command that runs the project's tests. Their calls are recorded and grown, so the job
      needs a checkout and the project's own build, and no bundle.
    default: ""
  artifact:
    description: The name under which the bundle is uploaded. The confirmed scripts go to NAME-results.
    default: kscan-repros
  python:
    description: Python 3.10 or later, with pip. For `confirm` it must have torch.
    default: python3

outputs:
  findings:
    description: The number of findings that `scan` reported.
    value: ${{ steps.kscan.outputs.findings }}

runs:
  using: composite
  steps:
    # Into a folder of its own, so that kscan sees the runner's torch and leaves its packages alone.
    - name: Install kscan
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        if [ ! -x "$RUNNER_TEMP/kscan/bin/kscan" ]; then
          cd "$GITHUB_ACTION_PATH"
          "$PYTHON" -m pip install --quiet --disable-pip-version-check --target "$RUNNER_TEMP/kscan" .
        fi

    - name: Download the bundle
      if: inputs.command == 'confirm' && inputs.run == ''
      uses: actions/download-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/kscan-bundle

    - name: Run kscan
      id: kscan
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        PATHS: ${{ inputs.paths }}
        DIFF: ${{ inputs.diff }}
        ARGS: ${{ inputs.args }}
        RUN: ${{ inputs.run }}
        FAIL_ON_FINDINGS: ${{ inputs.fail-on-findings }}
        SARIF_FILE: ${{ inputs.sarif-file }}
        PYTHON: ${{ inputs.python }}
      run: |
        kscan() { PYTHONPATH="$RUNNER_TEMP/kscan${PYTHONPATH:+:$PYTHONPATH}" "$RUNNER_TEMP/kscan/bin/kscan" "$@"; }
        bundle=$RUNNER_TEMP/kscan-bundle
        read -r -d '' -a flags <<<"$ARGS" || true
        IFS=$'\n' read -r -d '' -a paths <<<"$PATHS" || true
        selection=(${DIFF:+--diff "$DIFF"} "${flags[@]}" -- "${paths[@]}")

        case $COMMAND in
          scan)
            status=0
            kscan --format github "${selection[@]}" || status=$?
            [ "$status" -le 1 ] || exit "$status"
            # The other reports come from the cache.
            kscan --format json "${selection[@]}" >"$RUNNER_TEMP/kscan.json" || [ $? = 1 ]
            if [ -n "$SARIF_FILE" ]; then
              kscan --format sarif "${selection[@]}" >"$SARIF_FILE" || [ $? = 1 ]
            fi
            count='import json, sys; print("findings=%d" % len(json.load(sys.stdin.buffer)["findings"]))'
            "$PYTHON" -I -c "$count" <"$RUNNER_TEMP/kscan.json" >>"$GITHUB_OUTPUT"
            [ "$FAIL_ON_FINDINGS" != true ] || exit "$status"
            ;;
          repro)
            kscan repro -o "$bundle" "${selection[@]}"
            ;;
          confirm)
            if [ -n "$RUN" ]; then
              kscan confirm --format github --run "$RUN" -o "$bundle" "${selection[@]}"
            else
              kscan confirm --format github "${flags[@]}" "$bundle"
            fi
            ;;
          *)
            echo "::error::kscan: the input 'command' must be scan, repro or confirm"
            exit 2
            ;;
        esac

    - name: Upload the bundle
      if: inputs.command == 'repro'
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/kscan-bundle
        overwrite: true

    - name: Upload the scripts and verdicts
      if: ${{ !cancelled() && inputs.command == 'confirm' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}-results
        path: ${{ runner.temp }}/kscan-bundle
        overwrite: true
