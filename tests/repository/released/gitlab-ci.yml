# Written by sanrig, pipeline format 1. Change the settings instead of this file, then run:
#   sanrig ci gitlab
# sanrig is installed from: "./tools/sanrig"

.sanrig:
  variables:
    GIT_SUBMODULE_STRATEGY: recursive
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_PIPELINE_SOURCE == "web" || $CI_COMMIT_BRANCH =~ /^(main)$/

sanrig-build-linux-asan:
  extends: .sanrig
  stage: build
  image: python:3.12
  before_script:
    - |-
      if ! dpkg -s g++ binutils ccache >/dev/null 2>&1; then
        sudo=$(command -v sudo || true)
        $sudo apt-get update -qq
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq g++ binutils ccache
      fi
    - python3 -m venv .sanrig-ci/venv
    - ./.sanrig-ci/venv/bin/python -m pip install --quiet --disable-pip-version-check ./tools/sanrig
  script:
    - export CCACHE_DIR="$PWD/.sanrig-ci/ccache"
    - mkdir -p "$CCACHE_DIR"
    - ./.sanrig-ci/venv/bin/sanrig build -p asan --archive .sanrig-ci/archives/linux-asan.zip
  cache:
    key: sanrig-ccache-linux-asan
    paths:
      - .sanrig-ci/ccache
  artifacts:
    paths:
      - .sanrig-ci/archives/linux-asan.zip
    expire_in: 3 days

sanrig-test-linux-asan:
  extends: .sanrig
  stage: test
  image: python:3.12
  before_script:
    - |-
      if ! dpkg -s g++ binutils ccache >/dev/null 2>&1; then
        sudo=$(command -v sudo || true)
        $sudo apt-get update -qq
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq g++ binutils ccache
      fi
    - python3 -m venv .sanrig-ci/venv
    - ./.sanrig-ci/venv/bin/python -m pip install --quiet --disable-pip-version-check ./tools/sanrig
  script:
    - ./.sanrig-ci/venv/bin/sanrig test -p asan --archive .sanrig-ci/archives/linux-asan.zip --variant linux-asan --partition "${CI_NODE_INDEX}/3" --report-dir ".sanrig-ci/parts/linux-asan-${CI_NODE_INDEX}"
  needs:
    - sanrig-build-linux-asan
  parallel: 3
  allow_failure:
    exit_codes:
      - 1
      - 3
      - 4
  artifacts:
    when: always
    paths:
      - .sanrig-ci/parts
    expire_in: 3 days

sanrig-merge:
  extends: .sanrig
  stage: .post
  image: python:3.12
  before_script:
    - python3 -m venv .sanrig-ci/venv
    - ./.sanrig-ci/venv/bin/python -m pip install --quiet --disable-pip-version-check ./tools/sanrig
  script:
    - ./.sanrig-ci/venv/bin/sanrig merge .sanrig-ci/parts --report-dir .sanrig-ci/report --expect linux-asan
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" || $CI_PIPELINE_SOURCE == "web" || $CI_COMMIT_BRANCH =~ /^(main)$/
      when: always
  dependencies:
    - sanrig-test-linux-asan
  artifacts:
    when: always
    paths:
      - .sanrig-ci/report
    reports:
      junit: .sanrig-ci/report/junit.xml
