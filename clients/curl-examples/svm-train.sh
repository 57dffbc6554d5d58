#!/usr/bin/env bash
# Trains an SVM on a tenth of the labels, tests it on the rest, and keeps the map and the model.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/image.tif"
upload "$SAMPLES/indian_pines/labels.tif"
results=$(api /processes/svm-train/execution --json '{"inputs": {
  "image": "/files/examples/image.tif", "labels": "/files/examples/labels.tif",
  "split": "random", "train_fraction": 0.1, "c": 100}}')

jq '.report.value | {overall_accuracy, average_accuracy, kappa}' <<<"$results"
save "$results" classes svm-map.tif
save "$results" model svm.safetensors
