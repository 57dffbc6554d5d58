#!/usr/bin/env bash
# Classifies an image with the model that cube-cnn-train.sh saved.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/image.tif"
upload cube-cnn.safetensors
results=$(api /processes/cube-cnn-classify/execution --json '{"inputs": {
  "image": "/files/examples/image.tif", "model": "/files/examples/cube-cnn.safetensors"}}')

save "$results" classes cube-cnn-classes.tif
save "$results" confidence cube-cnn-confidence.tif
