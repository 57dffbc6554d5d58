# shellcheck shell=bash disable=SC2034  # the examples use the variables
# What the examples share: the server, the token, and the calls to curl.
set -euo pipefail
shopt -s inherit_errexit

URL=${SWATHD_URL:-http://127.0.0.1:8642}
TOKEN=${SWATHD_TOKEN:-$(cat "${XDG_STATE_HOME:-$HOME/.local/state}/swathd/admin.token")}
SAMPLES=$(dirname "${BASH_SOURCE[0]}")/../../samples

# request ADDRESS [CURL_OPTION]...: the token goes through a pipe, since other users can read a command line.
request() {
  curl --silent --show-error --header @<(echo "Authorization: Bearer $TOKEN") "$URL${1#"$URL"}" "${@:2}"
}

# api ADDRESS [CURL_OPTION]...: prints the reply, or fails with the server's explanation.
api() {
  local reply
  reply=$(request "$@" --fail-with-body) || { echo "$reply" >&2 && return 1; }
  echo "$reply"
}

# upload FILE: stores the file as /files/examples/NAME.
upload() {
  api "/files/examples/${1##*/}?overwrite=true" --upload-file "$1" >/dev/null
}

# upload_folder FOLDER: stores the folder as /files/examples/NAME.tar. An archive serves wherever a folder does.
upload_folder() {
  tar --create --directory "$1" . | api "/files/examples/${1##*/}.tar?overwrite=true" --upload-file - >/dev/null
}

# save RESULTS OUTPUT FILE: downloads one output of a results document. FILE appears only once it is whole.
save() {
  request "$(jq --raw-output ".$2.href" <<<"$1")" --fail --output "$3.part"
  mv "$3.part" "$3"
  echo "Saved $3"
}
