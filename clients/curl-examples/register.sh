#!/usr/bin/env bash
# Finds how one view is scaled and turned against another, and moves it onto that one's grid.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/image.tif"
upload "$SAMPLES/indian_pines/turned.tif"
results=$(api /processes/register/execution --json '{"inputs": {
  "reference": "/files/examples/image.tif", "target": "/files/examples/turned.tif"}}')

jq '.report.value | {scale, angle, confidence}' <<<"$results"
save "$results" image registered.tif
save "$results" preview chequerboard.png
