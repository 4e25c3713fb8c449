# shellcheck shell=sh disable=SC2154 # Follows common.sh and run.sh.
# Files, folders and links. A process costs far more than all else here, so few are started.

# The empty files that make_files has left with their rights: a mode and a path on each line.
made=

need_owner() {
	{ create_private "$scratch.owner" && chown "$1" "$scratch.owner" 2>/dev/null; } ||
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

label() { ! have restorecon || restorecon "$@" 2>/dev/null || :; }

# The script runs as root. A shell that lacks these tests says no, which only costs a process.
# shellcheck disable=SC3067,SC3068
belong_to_root() {
	for owned; do
		{ [ -O "$owned" ] && [ -G "$owned" ]; } 2>/dev/null || return
	done
}

# set_rights MODE OWNER PATH...: the first two may be empty. chown clears set-ID bits, so it comes
# first. The umask cannot stand in for chmod, as a folder's default ACL overrides it.
set_rights() {
	new_mode=$1 new_owner=$2
	shift 2
	case $new_owner in
	'') ;;
	root:root) belong_to_root "$@" || chown "$new_owner" "$@" ;;
	*) chown "$new_owner" "$@" ;;
	esac && { [ -z "$new_mode" ] || chmod "$new_mode" "$@"; }
}

# make_folders PATH [OWNER]
make_folders() {
	[ -d "${1:-/}" ] && return
	make_folders "${1%/*}" "${2-}" && note drop_folder "$1" && mkdir -m 755 "$1" &&
		set_rights '' "${2-}" "$1" && label "$1"
}

# make_files MODE OWNER PARENTS_OWNER PATH...: creates those that are missing, and gives them all
# their rights in one call, which put_file then need not do.
make_files() {
	mode=$1 owner=$2 parents_owner=$3
	shift 3
	for path; do
		shift
		exists "$path" && continue
		{ make_folders "${path%/*}" "$parents_owner" && create_private "$path"; } || fail "cannot write $path"
		set -- "$@" "$path"
		made="$made$mode $path$newline"
	done
	[ $# = 0 ] || { set_rights "$mode" "$owner" "$@" && label "$@"; } || fail "cannot write $1"
}

forget_made_files() { made=; }

# put_file PATH overwrite|append|replace MODE OWNER PARENTS_OWNER COMMAND...: writes what the
# command prints. The file has its owner and mode before it has any content.
put_file() {
	file=$1 how=$2 mode=$3 owner=$4 parents_owner=$5 target=
	shift 5
	if has_line "$made" "$mode $file"; then
		into_file "$@"
		return
	fi
	make_folders "${file%/*}" "$parents_owner" || return
	if [ -L "$file" ] && [ "$how" = replace ]; then rm -f "$file" || return; fi
	# The ledger has the link, but not what it leads to.
	if [ -L "$file" ]; then target=$(readlink -m "$file") && keep "$target" || return; fi
	if [ -e "$file" ]; then
		# It may be one of them under another name or mode.
		forget_made_files
	else
		mode=${mode:-644}
		create_private "$file" || return
	fi
	into_file with_rights "$@" && label "$file" && { [ -z "$target" ] || seal "$target"; }
}

# The two halves of put_file's write. The file is open before it is given away.
into_file() { if [ "$how" = append ]; then "$@" >>"$file"; else "$@" >"$file"; fi; }

with_rights() { set_rights "$mode" "$owner" "$file" && "$@"; }

# put_folder PATH MODE OWNER
put_folder() {
	if [ -d "$1" ]; then
		remember restore_rights "$1" "0$(stat -Lc %04a "$1")" "$(stat -Lc %u:%g "$1")" || return
	fi
	make_folders "$1" && set_rights "$2" "$3" "$1"
}

# put_link PATH TARGET hard|symbolic OWNER
put_link() {
	make_folders "${1%/*}" || return
	if [ "$3" = hard ]; then ln -fT -- "$2" "$1"; else ln -sfT -- "$2" "$1"; fi &&
		{ [ -z "$4" ] || chown -h "$4" "$1"; } && label "$1"
}

# copy_aside PATH COPY: the inverse of restore.
copy_aside() { rm -f "$2" && { ! exists "$1" || cp -a "$1" "$2"; }; }

make_private_folder() (umask 077 && exec mkdir -p "$1")

# Has undo.sh put a file back as it is now.
keep() {
	find_slot "$1" || return
	[ -d "$slot" ] ||
		{ make_private_folder "$slot" && copy_aside "$1" "$slot/before" && remember put_back "$1"; }
}

# Records what was written to a kept file, so that a later edit can be told from it.
seal() { find_slot "$1" && fingerprint "$1" >"$slot/written"; }

# put_kept_file, with the arguments of put_file.
put_kept_file() { keep "$1" && put_file "$@" && seal "$1"; }

# remember_lines USER FILE LINES: has undo.sh take them out of the file, and leave its other lines.
remember_lines() {
	make_private_folder "$kept" && list=$(mktemp "$kept/lines.XXXXXX") &&
		printf '%s\n' "$3" >"$list" && sync "$list" "$kept" && remember drop_lines "$1" "$2" "$list"
}

# print_next_line FILE LINE: to append to the file, whose own last line may be unfinished.
print_next_line() {
	[ ! -s "$1" ] || [ -z "$(tail -c 1 "$1")" ] || echo
	printf '%s\n' "$2"
}
