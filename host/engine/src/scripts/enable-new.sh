# Enables the unit $1, which systemd has never loaded. It reads such a unit when it is first asked
# for it, so the reload is left for later unless systemd says that it needs one.
systemctl -q --no-reload enable -- "$1" || exit
state=$(systemctl show -p LoadState -p NeedDaemonReload -- "$1")
case $state in *LoadState=loaded*) case $state in *NeedDaemonReload=no*) exit ;; esac ;; esac
exec systemctl daemon-reload
