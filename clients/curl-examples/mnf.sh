#!/usr/bin/env bash
# Keeps the ten components that have the most variance for their noise.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/image.tif"
results=$(api /processes/mnf/execution --json '{"inputs": {
  "image": "/files/examples/image.tif", "components": 10}}')

jq '.report.value | {eigenvalues}' <<<"$results"
save "$results" image mnf.tif
