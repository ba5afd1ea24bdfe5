name: k8s-grace-lint
description: Find the Kubernetes workloads that drop requests in a rolling update
inputs:
  paths:
    description: Files, directories, charts or kustomizations, one a line
    default: .
  fail-on:
    description: error, warning, note or never; empty leaves it to k8s-grace.toml
    default: ""
  strict:
    description: true fails the step if anything is unchecked; false leaves it to k8s-grace.toml
    default: "false"
  sarif-file:
    description: Also write a SARIF report to this file
    default: ""
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install k8s-grace
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/k8s-grace"
        "$RUNNER_TEMP/k8s-grace/bin/pip" install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH/lint"
    # Inputs reach the script as variables, so that none can become shell code.
    - name: Lint
      shell: bash
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_SARIF_FILE: ${{ inputs.sarif-file }}
      run: |
        lint="$RUNNER_TEMP/k8s-grace/bin/k8s-grace-lint"
        case ${INPUT_STRICT:-false} in
          true) strict=--strict ;;
          false) strict= ;;
          *) echo "::error::strict must be true or false" && exit 2 ;;
        esac
        paths=()
        while IFS= read -r path; do
          case $path in "") ;; /*) paths+=("$path") ;; *) paths+=("./$path") ;; esac
        done <<<"$INPUT_PATHS"
        if [[ -n $INPUT_SARIF_FILE ]]; then
          "$lint" --format sarif --output="$INPUT_SARIF_FILE" ${strict:+"$strict"} "${paths[@]}" || true
        fi
        "$lint" --format github ${strict:+"$strict"} ${INPUT_FAIL_ON:+"--fail-on=$INPUT_FAIL_ON"} "${paths[@]}"
