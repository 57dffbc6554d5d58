#!/usr/bin/env bash
# Finds five kernel principal components.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/image.tif"
# Landmarks make it quick on a small CPU. Leave them out for the exact result.
results=$(api /processes/kpca/execution --json '{"inputs": {
  "image": "/files/examples/image.tif", "components": 5, "kernel": "gaussian", "landmarks": 512}}')

jq '.report.value | {eigenvalues, exact}' <<<"$results"
save "$results" image kpca.tif
