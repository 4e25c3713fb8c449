# Prints the real path of each argument and a NUL, or nothing if all are real.
for path; do
  if has_link "$path"; then exec realpath -m -z -- "$@"; fi
done
