#!/usr/bin/env bash
# One run on a real model, then the bare prompt and the served bundle on held-out rows.
#
#   AUTOCONTEXT_AGENT_PROVIDER=... benchmarks/real_model.sh TRAIN.csv TEST.csv [flags for `autoctx run`]
#
# The current folder is the workspace.
set -euo pipefail
train=$1 test=$2
shift 2
autoctx run "$train" --name benchmark "$@"
autoctx evaluate benchmark --data "$test" --bundle served
autoctx evaluate benchmark --data "$test" --bundle none
