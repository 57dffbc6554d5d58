#!/usr/bin/env bash
# Uploads files, lists them, reads one back, and deletes them.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

# With a slash at the end of the address, curl adds the file's name. Folders are made as needed.
for file in "$SAMPLES"/landsat7/*; do
  api /files/examples/scene/ --upload-file "$file" >/dev/null
done

api /files/examples/scene | jq --raw-output '.entries[] | "\(.size)\t\(.name)"'
api /files/examples/scene/LE07_L1TP_195025_20010730_20170204_01_T1_MTL.txt | grep SUN_ELEVATION
api '/files/examples/scene?recursive=true' --request DELETE
