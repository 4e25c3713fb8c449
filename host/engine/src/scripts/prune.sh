# Keeps the most recently used files of the cache $1, up to $2 bytes.
cd "$1" 2>/dev/null || exit 0
rm -rf -- fetch.*
stat -c '%Y %s %n' -- * 2>/dev/null | sort -rn | while read -r _ size name; do
  total=$((${total:-0} + size))
  [ "$total" -le "$2" ] || rm -f -- "$name"
done
