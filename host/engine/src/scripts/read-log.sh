# Prints an offset, then the log $1 from there: from $2, but at most the last $3 bytes.
# With "true" as $4 the log is removed.
size=$(stat -c %s -- "$1") || exit
start=$((size - $3 > $2 ? size - $3 : $2))
echo "$start"
tail -c "+$((start + 1))" -- "$1" | head -c "$3"
[ "$4" != true ] || rm -f -- "$1"
