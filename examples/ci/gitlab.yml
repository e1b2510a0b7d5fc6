# Add to .gitlab-ci.yml, and point KSCAN at your copy of kscan.
variables:
  KSCAN: git+https://gitlab.example.com/your-group/kscan.git
  # To confirm through your own tests, name a command that builds the project and runs them on the GPU,
  # such as `pip install --no-build-isolation . && pytest tests/test_kernels.py`. Otherwise kscan builds repros.
  KSCAN_TEST_COMMAND: ""

kscan-scan:
  stage: test
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    # The Code Quality widget compares a merge request's report with its target branch's, and is empty without one.
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
    - if: $CI_COMMIT_BRANCH && $CI_COMMIT_REF_PROTECTED == "true"
  variables:
    GIT_DEPTH: 0 # kscan compares with the commit at which the branch left its target
  before_script:
    - pip install "$KSCAN"
  script:
    - kscan --format gitlab > kscan-quality.json || [ $? = 1 ]
    - base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-${CI_MERGE_REQUEST_DIFF_BASE_SHA:-HEAD}}
    - kscan --diff "$base" --format gitlab > kscan-findings.json || [ $? = 1 ]
    - kscan --diff "$base" --fail-on-skipped || [ $? = 1 ]
  artifacts:
    when: always
    paths: [kscan-findings.json]
    reports:
      codequality: kscan-quality.json

kscan-repro:
  stage: test
  needs: [kscan-scan]
  image: pytorch/pytorch:2.8.0-cuda12.8-cudnn9-devel # nvcc, and torch for its headers; no GPU
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: 0
  before_script:
    - command -v git || (apt-get update && apt-get install --yes git)
    - pip install "$KSCAN"
  script:
    - base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
    - |
      if [ -z "$KSCAN_TEST_COMMAND" ] && grep -q check_name kscan-findings.json; then
        kscan repro --diff "$base" . -o kscan-bundle
      fi
  artifacts:
    paths: [kscan-bundle]

kscan-confirm:
  stage: test
  needs: [kscan-scan, kscan-repro]
  image: pytorch/pytorch:2.8.0-cuda12.8-cudnn9-devel
  tags: [gpu]
  rules:
    # This job runs the merge request's code on your own machine. For a fork, a maintainer must start it.
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      when: manual
      allow_failure: true
  variables:
    GIT_DEPTH: 0
  before_script:
    # GitLab cannot skip a job by an earlier job's result, so with no findings this one ends here.
    - grep -q check_name kscan-findings.json || exit 0
    - command -v git || (apt-get update && apt-get install --yes git)
    - pip install "$KSCAN"
  script:
    - base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
    - |
      set -- kscan-bundle
      [ -z "$KSCAN_TEST_COMMAND" ] || set -- --diff "$base" . --run "$KSCAN_TEST_COMMAND" -o kscan-bundle
      kscan confirm "$@" --format gitlab > kscan-verdicts.json || [ $? = 1 ]
    - kscan confirm kscan-bundle
  artifacts:
    when: always
    paths: [kscan-bundle]
    reports:
      codequality: kscan-verdicts.json
