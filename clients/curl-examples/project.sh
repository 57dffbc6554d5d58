#!/usr/bin/env bash
# Fits a PCA to the labelled fields, keeps the model, and applies it to the whole scene.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/image.tif"
upload "$SAMPLES/indian_pines/labels.tif"
fitted=$(api /processes/pca/execution --json '{"inputs": {
  "image": "/files/examples/image.tif", "mask": "/files/examples/labels.tif", "components": 5}}')
save "$fitted" model pca.safetensors

upload pca.safetensors
results=$(api /processes/project/execution --json '{"inputs": {
  "image": "/files/examples/image.tif", "model": "/files/examples/pca.safetensors"}}')
save "$results" image projected.tif
