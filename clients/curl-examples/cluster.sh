#!/usr/bin/env bash
# Shares one job among two MPI ranks: on the server itself, unless its settings name other hosts.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/image.tif"
results=$(api /processes/pca/execution --json '{
  "inputs": {"image": "/files/examples/image.tif", "components": 5},
  "run": {"ranks": 2, "balance": "measured"}}')

jq '.report.value | {eigenvalues, ranks}' <<<"$results"
save "$results" image cluster.tif
