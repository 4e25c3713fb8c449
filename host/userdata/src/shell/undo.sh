# shellcheck shell=sh disable=SC2154,SC2317,SC2329 # Follows common.sh. The journal names the calls.
# Makes the calls in the journal, last first. Each is safe if its change was never made.

separator=$(printf '\037')
reload=
restarts=
folders=

drop_file() { rm -f "$1"; }

drop_if_empty() { [ -s "$1" ] || rm -f "$1"; }

# A file that is put back later may still be in it, so it gets a second try at the end.
drop_folder() { rmdir "$1" 2>/dev/null || folders=$folders$1$newline; }

drop_home() { rm -rf --one-file-system "$1"; }

restore_rights() { [ ! -d "$1" ] || { chown "$3" "$1" && chmod "$2" "$1"; }; }

put_back() {
	find_slot "$1" || return
	if [ -f "$slot/written" ] && [ "$(fingerprint "$1")" != "$(cat "$slot/written")" ]; then
		say "$1 has been changed since the bootstrap, and is left as it is"
		return
	fi
	restore "$1" "$slot/before"
}

is_user() { getent passwd "$1" >/dev/null; }

drop_user() {
	is_user "$1" || return 0
	loginctl terminate-user "$1" 2>/dev/null
	userdel "$1" 2>/dev/null || userdel --force "$1"
}

drop_group() {
	getent group "$1" >/dev/null || return 0
	groupdel "$1" && return
	# 8 means that it has since become the group of a user who stays.
	[ $? = 8 ] && say "the group $1 is in use, and is left as it is"
}

leave_group() {
	case ,$(field 4 "$(getent group "$2")"), in *,"$1",*) gpasswd --delete "$1" "$2" >/dev/null ;; esac
}

restore_password() { ! is_user "$1" || printf '%s:%s\n' "$1" "$2" | chpasswd --encrypted; }

# drop_lines USER FILE LIST
drop_lines() {
	is_user "$1" && [ -f "$2" ] || return 0
	as_user "$1" cat "$2" >"$scratch.lines" && lines_not_in "$3" "$scratch.lines" >"$scratch.left" &&
		as_user "$1" tee "$2" <"$scratch.left" >/dev/null
}

unmount() { ! mountpoint -q "$1" || umount "$1"; }

stop_swap() { ! has_line "$(swapon --show=NAME --noheadings)" "$(findfs "$1")" || swapoff "$1"; }

forget_certificates() {
	find_trust_store || return 0
	if [ "$trust_tool" = update-ca-trust ]; then refresh_trust_store; else refresh_trust_store --fresh; fi
}

stop_unit() {
	case $(systemctl is-active -- "$1" 2>/dev/null) in
	active | activating | reloading) systemctl stop -- "$1" || return ;;
	esac
	systemctl reset-failed -- "$1" 2>/dev/null || :
}

# switch_unit VERB UNIT
switch_unit() {
	[ "$1" != disable ] || [ "$(systemctl is-enabled -- "$2" 2>/dev/null)" = enabled ] || return 0
	systemctl "$1" --quiet -- "$2"
}

reload_later() { reload=yes; }

restart_later() { restarts="$restarts $1"; }

[ -f "$journal" ] || exit 0
rm -f "$scratch".*
tac "$journal" >"$scratch.calls" || exit 1
result=0
while IFS=$separator read -r call first second third; do
	"$call" ${first:+"$first" "$second" "$third"} </dev/null && continue
	say "cannot undo the bootstrap: $call $first failed"
	result=1
done <"$scratch.calls"
printf %s "$folders" | while IFS= read -r folder; do rmdir "$folder" 2>/dev/null; done
[ -z "$reload" ] || systemctl daemon-reload || result=1
for unit in $restarts; do systemctl restart -- "$unit" || result=1; done
[ "$result" != 0 ] || rm -rf "$journal" "$kept" "$scratch".*
exit "$result"
