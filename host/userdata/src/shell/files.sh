# shellcheck shell=sh disable=SC2154 # Follows common.sh and run.sh.
# Files, folders and links.

need_owner() {
	{ : >"$scratch/owner" && chown "$1" "$scratch/owner" 2>/dev/null; } ||
		lacks "the owner $1 does not exist when files are written (in cloud-config, that is before users are made, unless the file has defer: true)"
}

need_no_folder() {
	[ ! -d "$1" ] || [ -L "$1" ] || lacks "$1 is a folder on the machine: choose another path"
}

need_free_path() {
	! exists "$1" || lacks "$1 exists on the machine: set overwrite to replace it"
}

# need_free_link PATH TARGET
need_free_link() {
	[ "$(readlink "$1")" = "$2" ] || need_free_path "$1"
}

label() { ! have restorecon || restorecon "$1" 2>/dev/null || :; }

# set_rights PATH MODE OWNER: either may be empty. chown clears set-ID bits, so it comes first.
set_rights() {
	{ [ -z "$3" ] || chown "$3" "$1"; } && { [ -z "$2" ] || chmod "$2" "$1"; }
}

# make_folders PATH [OWNER]
make_folders() {
	[ -d "${1:-/}" ] && return
	make_folders "${1%/*}" "${2-}" && note drop_folder "$1" && mkdir -m 755 "$1" &&
		set_rights "$1" '' "${2-}" && label "$1"
}

# put_file PATH overwrite|append|replace MODE OWNER PARENTS_OWNER, from standard input.
# The file has its owner and mode before it has any content.
put_file() (
	mode=$3
	make_folders "${1%/*}" "$5" || exit
	if [ -L "$1" ] && [ "$2" = replace ]; then rm -f "$1" || exit; fi
	# The ledger has the link, but not what it leads to.
	target=
	if [ -L "$1" ]; then target=$(readlink -m "$1") && keep "$target" || exit; fi
	[ -e "$1" ] || mode=${mode:-644}
	umask 077
	if [ "$2" = append ]; then exec >>"$1"; else exec >"$1"; fi
	set_rights "$1" "$mode" "$4" && cat && label "$1" && { [ -z "$target" ] || seal "$target"; }
)

# put_folder PATH MODE OWNER
put_folder() {
	if [ -d "$1" ]; then
		remember restore_rights "$1" "0$(stat -Lc %04a "$1")" "$(stat -Lc %u:%g "$1")" || return
	fi
	make_folders "$1" && set_rights "$1" "$2" "$3"
}

# put_link PATH TARGET hard|symbolic OWNER
put_link() {
	make_folders "${1%/*}" || return
	if [ "$3" = hard ]; then ln -fT -- "$2" "$1"; else ln -sfT -- "$2" "$1"; fi &&
		{ [ -z "$4" ] || chown -h "$4" "$1"; } && label "$1"
}

# copy_aside PATH COPY: the inverse of restore.
copy_aside() { rm -f "$2" && { ! exists "$1" || cp -a "$1" "$2"; }; }

# Has undo.sh put a file back as it is now.
keep() (
	slot=$(slot "$1")
	[ -d "$slot" ] || { mkdir "$slot" && copy_aside "$1" "$slot/before" && remember put_back "$1"; }
)

# Records what was written to a kept file, so that a later edit can be told from it.
seal() { fingerprint "$1" >"$(slot "$1")/written"; }

# put_kept_file, with the arguments of put_file.
put_kept_file() { keep "$1" && put_file "$@" && seal "$1"; }

# Ends an unfinished last line, so that what is appended starts on its own.
line_end_for() { [ ! -s "$1" ] || [ -z "$(tail -c 1 "$1")" ] || echo; }
