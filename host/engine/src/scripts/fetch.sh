# Fetches a file into the cache, or the members of it that follow as pairs of name and hash.
# Exits with 99 if anything is not what its hash says.
set -eu
cache=$1 url=$2 hash=$3 size=$4
shift 4
umask 077
mkdir -p -- "$cache"
work=$(mktemp -d "$cache/fetch.XXXXXX")
trap 'rm -rf -- "$work"' EXIT
trap 'exit 1' HUP INT TERM
mkdir -- "$work/members"

verify() {
  sum=$(sha256sum <"$1")
  [ "${sum%% *}" = "$2" ] || exit 99
}

download() {
  if command -v curl >/dev/null; then
    curl -q --fail --silent --show-error --location --globoff --proto =http,https --noproxy '*' \
      --retry 3 --connect-timeout 10 --speed-time 30 --output "$work/file" --url "$url"
  else
    wget --no-verbose --no-proxy --no-hsts --tries 4 --timeout 30 --output-document "$work/file" -- "$url"
  fi
}

# The limit keeps an endless answer from filling the disk.
(trap '' XFSZ && ulimit -f $((size / 512 + 64)) && download) || {
  [ -e "$work/file" ] && [ "$(wc -c <"$work/file")" -gt "$size" ] || exit 1
}
verify "$work/file" "$hash"
[ $# -gt 0 ] || mv -fT -- "$work/file" "$cache/$hash"
[ $# -eq 0 ] || tar --extract --no-same-owner --no-same-permissions --file "$work/file" --directory "$work/members"
while [ $# -gt 0 ]; do
  verify "$work/members/$1" "$2"
  # The cache is pruned by age, and tar has given the file the archive's.
  touch -- "$work/members/$1"
  mv -fT -- "$work/members/$1" "$cache/$2"
  shift 2
done
