#!/usr/bin/env bash
# Trains a Cube CNN on a tenth of the labels, tests it on the rest, and keeps the map and the model.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/image.tif"
upload "$SAMPLES/indian_pines/labels.tif"
# The context and the few steps make it quick on a small CPU. Leave them out for the best map.
results=$(api /processes/cube-cnn-train/execution --json '{"inputs": {
  "image": "/files/examples/image.tif", "labels": "/files/examples/labels.tif",
  "split": "random", "train_fraction": 0.1, "context": "rings", "steps": 200}}')

jq '.report.value | {overall_accuracy, average_accuracy, kappa}' <<<"$results"
save "$results" classes cube-cnn-map.tif
save "$results" model cube-cnn.safetensors
