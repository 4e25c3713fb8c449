#!/bin/sh
# Rewrites hot-functions.txt with what the controller runs in the `cluster` benchmark.
# Run it from the checkout's root, after `cargo xtask dist`. It needs valgrind.
set -eu

work=$(mktemp -d "$PWD/target/hot-functions.XXXXXX")
trap 'rm -r "$work"' EXIT

# The benchmark runs the `keyway` beside it, and kills it at the end: hence dumps along the way.
cp target/debug/keyway-bench target/debug/keyway-lab "$work"
cat >"$work/keyway" <<WRAPPER
#!/bin/sh
[ "\$1" = controller ] || exec "$PWD/target/release/keyway" "\$@"
exec valgrind --quiet --tool=callgrind --demangle=no --compress-strings=no \\
  --dump-every-bb=5000000 --callgrind-out-file="$work/calls.%p" \\
  "$PWD/target/release/keyway" "\$@"
WRAPPER
chmod +x "$work/keyway"
"$work/keyway-bench" cluster --only keyway --runs 1

cat "$work"/calls.* | sed -n 's/^fn=\(_ZN.*17h[0-9a-f]\{16\}E\).*/\1/p' |
  LC_ALL=C sort -u >xtask/src/dist/hot-functions.txt
