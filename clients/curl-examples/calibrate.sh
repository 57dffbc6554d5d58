#!/usr/bin/env bash
# Turns a Landsat scene into reflectance and temperature.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload_folder "$SAMPLES/landsat7"
results=$(api /processes/calibrate/execution --json '{"inputs": {
  "scene": "/files/examples/landsat7.tar", "quantity": "reflectance", "bands": ["green", "red", "nir", "thermal"]}}')

jq '.report.value | {spacecraft, date, sun_elevation}' <<<"$results"
save "$results" image reflectance.tif
save "$results" thermal kelvin.tif
