# Stops the unit $1 unless $2 says it was active, and disables it unless $3 says it was enabled.
# Its file may be gone though systemd still has it loaded, as after a reset that was cut short.
state=$(systemctl show -p ActiveState --value -- "$1") || exit
case $2:$state in
  true:* | *:inactive | *:failed) ;;
  *) systemctl -q stop -- "$1" || exit ;;
esac
if [ "$3" != true ] && systemctl -q is-enabled -- "$1" 2>/dev/null; then
  systemctl -q --no-reload disable -- "$1" || exit
fi
# With the file gone, systemctl no longer finds the links that enabled the unit.
for link in /etc/systemd/system/*.wants/"$1"; do
  [ "$3" = true ] || [ ! -L "$link" ] || [ -e "$link" ] || rm -f -- "$link"
done
systemctl -q reset-failed -- "$1" 2>/dev/null
exit 0
