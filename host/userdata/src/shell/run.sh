# shellcheck shell=sh disable=SC2154 # Follows common.sh.
# The course of a run: checks, commands, the verdict and tidying up.

scratch=$state/scratch
lacking=
discards=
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
	trap tidy_up EXIT
	trap 'fail "the bootstrap was stopped by a signal"' HUP INT TERM
	(umask 077 && mkdir -p "$scratch" "$kept" && : >>"$journal") || fail "cannot write to $state"
}

# Notes a call for undo.sh to make. It comes before the change that it undoes.
note() (
	IFS=$separator
	printf '%s\n' "$*" >>"$journal"
)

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

discard_at_end() {
	for path; do discards=$discards$path$newline; done
}

tidy_up() {
	for path in $unit_drop_ins; do
		rm -f "$path" && rmdir --ignore-fail-on-non-empty "${path%/*}"
	done
	[ -z "$unit_drop_ins" ] || systemctl daemon-reload
	printf %s "$discards" | while IFS= read -r path; do rm -f "$path"; done
	rm -rf "$scratch"
}

# One from an earlier life of the machine would pass for success.
expect_sentinel() {
	sentinel=$1
	{ note drop_file "$1" && rm -f "$1"; } || fail "cannot remove the old $1"
}

put_script() { (umask 077 && cat >"$scratch/$1"); }

# run_script NAME INTERPRETER...: as with cloud-init, a failure does not stop what follows.
run_script() {
	name=$1
	shift
	(
		set -- "$@" "$scratch/$name"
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
