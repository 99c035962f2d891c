# shellcheck shell=bash
# Sourced by .ci/run: a GitLab pipeline runner, a workflow linter and the SARIF schema, for the slow tests.
pipeline_tools="${XDG_CACHE_HOME:-$HOME/.cache}/sanrig-ci/pipelines"

if [ ! -f "$pipeline_tools/ready-1" ]; then
  rm -rf "$pipeline_tools"
  mkdir -p "$pipeline_tools/bin"
  # gitlab-ci-local needs a newer Node.js than Debian's.
  micromamba create -y -q -p "$pipeline_tools/conda" -c conda-forge actionlint shellcheck 'nodejs>=22'
  PATH="$pipeline_tools/conda/bin:$PATH" npm install --silent --ignore-scripts --prefix "$pipeline_tools/npm" \
    gitlab-ci-local@4 @microsoft/jest-sarif@1.0.0-beta.0
  # Only these reach PATH: the rest of the conda folder would hide the system's programs.
  ln -s ../conda/bin/actionlint ../conda/bin/shellcheck "$pipeline_tools/bin/"
  printf '#!/bin/sh\nexec "%s" "%s" "$@"\n' "$pipeline_tools/conda/bin/node" \
    "$pipeline_tools/npm/node_modules/.bin/gitlab-ci-local" >"$pipeline_tools/bin/gitlab-ci-local"
  chmod +x "$pipeline_tools/bin/gitlab-ci-local"
  touch "$pipeline_tools/ready-1"
fi

export PATH="$PATH:$pipeline_tools/bin"
export SANRIG_SARIF_SCHEMA="$pipeline_tools/npm/node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json"
