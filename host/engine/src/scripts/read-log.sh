# Prints an offset, then the log $1 from there: from $2, but at most the last $3 bytes.
# With nothing new it prints nothing. With "true" as $4 the log is removed.
size=$(stat -c %s -- "$1") || exit
start=$((size - $3 > $2 ? size - $3 : $2))
if [ "$size" -gt "$start" ]; then
  echo "$start"
  dd if="$1" bs=65536 iflag=skip_bytes,count_bytes skip="$start" count="$3" status=none
fi
[ "$4" != true ] || rm -f -- "$1"
