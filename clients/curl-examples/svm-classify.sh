#!/usr/bin/env bash
# Classifies an image with the model that svm-train.sh saved.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/image.tif"
upload svm.safetensors
results=$(api /processes/svm-classify/execution --json '{"inputs": {
  "image": "/files/examples/image.tif", "model": "/files/examples/svm.safetensors"}}')

save "$results" classes svm-classes.tif
save "$results" confidence svm-confidence.tif
