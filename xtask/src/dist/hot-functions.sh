#!/bin/sh
# Rewrites hot-functions.txt.gz with what the controller runs in the `cluster` benchmark.
# Run it from the checkout's root, after `cargo xtask dist`. It needs valgrind.
set -eu

work=$(mktemp -d "$PWD/target/hot-functions.XXXXXX")
trap 'rm -r "$work"' EXIT

# The benchmark kills the controller at the end: hence dumps along the way.
cat >"$work/keyway" <<WRAPPER
#!/bin/sh
[ "\$1" = controller ] || exec "$PWD/target/release/keyway" "\$@"
exec valgrind --quiet --tool=callgrind --demangle=no --compress-strings=no \\
  --dump-every-bb=5000000 --callgrind-out-file="$work/calls.%p" \\
  "$PWD/target/release/keyway" "\$@"
WRAPPER
chmod +x "$work/keyway"
KEYWAY_PROGRAM=$work/keyway cargo xtask bench cluster --only keyway --runs 1

# Rust's symbols begin with _R.
cat "$work"/calls.* | sed -nE 's/^fn=(_R[A-Za-z0-9_]+).*/\1/p' |
  LC_ALL=C sort -u | gzip --best --no-name >xtask/src/dist/hot-functions.txt.gz
