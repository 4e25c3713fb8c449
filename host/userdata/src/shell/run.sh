# shellcheck shell=sh disable=SC2154 # Follows common.sh.
# The course of a run: checks, commands, the verdict and tidying up.

lacking=
sentinel=
status=0
unit_drop_ins=

fail() {
	say "$1"
	exit 1
}

# begin LOGIN_USER
begin() {
	# shellcheck disable=SC2034 # For accounts.sh.
	login=$1
	{ create_private "$journal" && create_private "$scratch.discards"; } || fail "cannot write to $state"
	trap tidy_up EXIT
	trap 'tidy_up; fail "the bootstrap was stopped by a signal"' HUP INT TERM
}

# Makes an empty file that only root can read, unless there is one.
create_private() {
	umask 077
	true >>"$1"
	set -- $?
	umask 022
	return "$1"
}

# Notes a call for undo.sh to make. It comes before the change that it undoes.
note() { printf '%s\037%s\037%s\037%s\n' "$1" "${2-}" "${3-}" "${4-}" >>"$journal"; }

# Like note, for a change that must be undone even after a power cut.
remember() { note "$@" && sync "$journal"; }

lacks() {
	say "$1"
	lacking=yes
}

need_programs() {
	for program; do
		have "$program" || lacks "the bootstrap data needs $program: install it on the machine"
	done
}

end_checks() {
	[ -z "$lacking" ] || fail "the machine cannot run this bootstrap data, and none of it was run"
}

discard_at_end() { printf '%s\n' "$@" >>"$scratch.discards" || fail "cannot write to $state"; }

# What it removes may hold tokens, so no signal may cut it short.
tidy_up() {
	trap '' EXIT HUP INT TERM
	for path in $unit_drop_ins; do
		rm -f "$path" && rmdir --ignore-fail-on-non-empty "${path%/*}"
	done
	[ -z "$unit_drop_ins" ] || systemctl daemon-reload
	set --
	while IFS= read -r path; do
		set -- "$@" "$path"
		[ $# -lt 64 ] || { rm -f "$@"; set --; }
	done <"$scratch.discards"
	rm -f "$@" "$scratch".*
}

# One from an earlier life of the machine would pass for success.
expect_sentinel() {
	sentinel=$1
	{ note drop_file "$1" && { ! exists "$1" || rm -f "$1"; }; } || fail "cannot remove the old $1"
}

# put_script NAME COMMAND...: stores what the command prints.
put_script() {
	script=$scratch.$1
	shift
	create_private "$script" && "$@" >"$script"
}

# run_script NAME INTERPRETER...: as with cloud-init, a failure does not stop what follows.
run_script() {
	name=$1
	shift
	(
		set -- "$@" "$scratch.$name"
		unset KEYWAY_STATE
		export_environment
		exec "$@"
	)
	status=$?
	[ "$status" = 0 ] || say "the $name failed with status $status"
}

finish() {
	[ -n "$sentinel" ] || exit "$status"
	[ -e "$sentinel" ] || fail "the commands ended without creating $sentinel"
	exit 0
}
