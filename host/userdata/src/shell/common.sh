#!/bin/sh
# shellcheck disable=SC2034 # The scripts that follow use these variables.
# What the bootstrap script and its undoing share. Shell functions are no processes, so secrets
# may be their arguments.

state=${KEYWAY_STATE:?}
journal=$state/journal
kept=$state/kept
# Begins the name of each file that is needed only during the run.
scratch=$state/scratch
newline='
'
PATH=${PATH:+$PATH:}/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
umask 022
cd / || exit 1

say() { printf 'keyway: %s\n' "$1" >&2; }

have() { command -v "$1" >/dev/null 2>&1; }

exists() { [ -e "$1" ] || [ -L "$1" ]; }

# field N LINE: of a line of passwd, group or shadow.
field() { printf '%s\n' "$2" | cut -d: -f"$1"; }

# has_line TEXT LINE
has_line() {
	case $newline$1$newline in *"$newline$2$newline"*) return 0 ;; esac
	return 1
}

# lines_not_in LIST FILE: prints the lines of FILE that LIST lacks, in their order. Sorting brings
# each next to its equal in LIST, which has no number, so that none is searched for.
lines_not_in() (
	export LC_ALL=C
	tab=$(printf '\t') listed=
	paste /dev/null "$1" >"$scratch.listed" && cat -n "$2" >"$scratch.numbered" &&
		sort -s -t "$tab" -k 2 -o "$scratch.sorted" "$scratch.listed" "$scratch.numbered" || exit
	while IFS= read -r row; do
		case $row in
		"$tab"*) listed=$row ;;
		*) [ "$tab${row#*"$tab"}" = "$listed" ] || printf '%s\n' "$row" || exit ;;
		esac
	done <"$scratch.sorted" >"$scratch.numbered"
	sort -n -o "$scratch.sorted" "$scratch.numbered" && cut -f 2- "$scratch.sorted"
)

# Files in a home are touched with their user's rights, so that a link there gains nothing.
as_user() (
	user=$1
	shift
	exec setpriv --reuid "$(id -u "$user")" --regid "$(id -g "$user")" --init-groups "$@"
)

# Sets slot to the folder where the earlier state of a path is kept.
find_slot() { slot=$(printf %s "$1" | sha256sum) && slot=$kept/${slot%% *}; }

fingerprint() {
	if [ -L "$1" ]; then readlink "$1"; elif [ -f "$1" ]; then sha256sum <"$1"; fi
}

# restore PATH COPY: makes PATH as COPY is, or absent if COPY is.
restore() {
	if [ -L "$1" ] || [ -L "$2" ] || ! exists "$2"; then rm -f "$1" || return; fi
	! exists "$2" || cp -a "$2" "$1"
}

set_hostname() {
	if have hostname; then hostname "$1"; else printf %s "$1" >/proc/sys/kernel/hostname; fi
}

find_trust_store() {
	if have update-ca-trust; then
		trust_tool=update-ca-trust
		set -- /etc/pki/ca-trust/source/anchors /etc/ca-certificates/trust-source/anchors
	else
		trust_tool=update-ca-certificates
		set -- /etc/pki/trust/anchors /usr/local/share/ca-certificates
	fi
	for trust_store; do
		[ -d "$trust_store" ] && have "$trust_tool" && return
	done
	return 1
}

refresh_trust_store() { find_trust_store && "$trust_tool" "$@" >/dev/null; }

reload_sshd() {
	systemctl try-reload-or-restart sshd.service 2>/dev/null ||
		systemctl try-reload-or-restart ssh.service 2>/dev/null || :
}
