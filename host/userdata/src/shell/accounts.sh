# shellcheck shell=sh disable=SC2154 # Follows common.sh, run.sh and files.sh.
# Users, groups, and the configuration that Keyway's own login rests on.

new_users=

# add_group NAME OPTION...
add_group() {
	getent group "$1" >/dev/null && return
	remember drop_group "$1" && groupadd "$@"
}

# join_group USER GROUP
join_group() {
	if ! getent passwd "$1" >/dev/null; then
		say "the user $1 does not exist, and is not added to the group $2"
		return
	fi
	case ,$(field 4 "$(getent group "$2")"), in *,"$1",*) return ;; esac
	remember leave_group "$1" "$2" && usermod --append --groups "$2" "$1"
}

default_home_base() {
	useradd -D | while IFS='=' read -r key value; do
		[ "$key" != HOME ] || printf %s "$value"
	done
}

# add_user NAME HOME OPTION...
add_user() {
	name=$1
	home=${2:-$(default_home_base)/$1}
	shift 2
	if getent passwd "$name" >/dev/null; then
		say "the user $name exists, and keeps its ID, home and shell"
		return
	fi
	if has_line "$(printf '%s\n' "$@")" --create-home && ! exists "$home"; then
		make_folders "${home%/*}" && remember drop_home "$home" || return
	fi
	getent group "$name" >/dev/null || remember drop_group "$name" || return
	remember drop_user "$name" && useradd --home-dir "$home" "$@" "$name" &&
		new_users=$new_users$name$newline
}

keep_password() {
	has_line "$new_users" "$1" ||
		remember restore_password "$1" "$(field 2 "$(getent shadow "$1")")"
}

# set_password USER PASSWORD [--encrypted]
set_password() {
	keep_password "$1" && printf '%s:%s\n' "$1" "$2" | chpasswd ${3:+"$3"}
}

set_first_password() { ! has_line "$new_users" "$1" || set_password "$@"; }

lock_password() { keep_password "$1" && usermod --lock "$1"; }

# add_keys USER KEYS: one on each line.
add_keys() {
	folder=$(field 6 "$(getent passwd "$1")")/.ssh
	keys=$folder/authorized_keys
	if ! exists "$folder"; then
		make_folders "${folder%/*}" && remember drop_folder "$folder" && mkdir -m 700 "$folder" &&
			chown -h "$1:" "$folder" && label "$folder" || return
	fi
	{ [ ! -f "$keys" ] || as_user "$1" cat "$keys" 2>/dev/null; } >"$scratch.present"
	printf %s "$2" >"$scratch.wanted" && new=$(lines_not_in "$scratch.present" "$scratch.wanted") || return
	[ -n "$new" ] || return 0
	exists "$keys" || remember drop_if_empty "$keys" || return
	lines=$(print_next_line "$keys" "$new")
	remember_lines "$1" "$keys" "$new" &&
		printf '%s\n' "$lines" | (umask 077 && as_user "$1" tee -a "$keys" >/dev/null) &&
		label "$keys"
}

need_sudoers_folder() {
	[ -f /etc/sudoers ] || return 0
	case $(cat /etc/sudoers) in *[#@]includedir*/etc/sudoers.d*) return ;; esac
	lacks "sudo would not read the rules: add '@includedir /etc/sudoers.d' to /etc/sudoers"
}

# What works for Keyway's user, one fact a line.
sudo_facts() {
	have sudo || return 0
	! visudo -cqf "$1" >/dev/null 2>&1 && [ -e "$1" ] || echo valid
	[ "$login" != root ] || return 0
	! sudo -l -U "$login" /bin/sh >/dev/null 2>&1 || echo allowed
	! as_user "$login" sudo -n /bin/sh -c : </dev/null >/dev/null 2>&1 || echo passwordless
}

sshd_facts() { ! "$(command -v sshd)" -t >/dev/null 2>&1 || echo valid; }

# put_guarded_file FACTS, then the arguments of put_file: takes the change back if a fact is lost.
put_guarded_file() {
	facts=$1
	shift
	before=$("$facts" "$1")
	copy_aside "$1" "$scratch.guarded" && put_file "$@" || return
	after=$("$facts" "$1")
	for fact in $before; do
		has_line "$after" "$fact" && continue
		restore "$1" "$scratch.guarded"
		say "$1 is invalid or would lock Keyway out, and was put back"
		return 1
	done
}

put_sudoers_file() { put_guarded_file sudo_facts "$@"; }

put_sshd_file() {
	remember reload_sshd && keep "$1" && put_guarded_file sshd_facts "$@" && seal "$1" && reload_sshd
}
