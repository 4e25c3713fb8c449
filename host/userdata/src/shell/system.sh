# shellcheck shell=sh disable=SC2154 # Follows common.sh, run.sh and files.sh.
# Mounts, the host name, time, certificates and units.

# add_mount DEVICE FOLDER DEVICE_IN_FSTAB REST_OF_LINE. The folder of a swap area is "none".
add_mount() {
	device=$1
	# As in cloud-init, a disk stands for its first partition.
	for suffix in 1 p1 -part1; do
		case $1$suffix in /dev/*[0-9]1) continue ;; /dev/*) ;; *) break ;; esac
		[ -b "$1$suffix" ] || continue
		device=$1$suffix
		set -- "$1" "$2" "$3$suffix" "$4"
		break
	done
	if ! findmnt --fstab --source "$device" --mountpoint "$2" >/dev/null 2>&1; then
		note reload_later && remember_lines root /etc/fstab "$3$4" || return
		put_file /etc/fstab append '' '' '' print_next_line /etc/fstab "$3$4" &&
			systemctl daemon-reload || return
	fi
	if [ "$2" = none ]; then
		has_line "$(swapon --show=NAME --noheadings)" "$(findfs "$device")" && return
		remember stop_swap "$device" && swapon "$device"
		return
	fi
	make_folders "$2" || return
	mountpoint -q "$2" || { remember unmount "$2" && mount --target "$2"; } || return
	mountpoint -q "$2" || say "the device for $2 is missing, which its option nofail allows"
}

change_hostname() { remember set_hostname "$(uname -n)" && set_hostname "$1"; }

need_timezone() {
	[ -f "/usr/share/zoneinfo/$1" ] ||
		lacks "the machine does not know the time zone $1: correct it, or install tzdata"
}

set_timezone() {
	[ -f "/usr/share/zoneinfo/$1" ] && put_link /etc/localtime "/usr/share/zoneinfo/$1" symbolic '' &&
		{ [ ! -f /etc/timezone ] || put_kept_file /etc/timezone overwrite '' '' '' echo "$1"; }
}

need_trust_store() {
	find_trust_store || lacks "the machine has no store for CA certificates: install ca-certificates"
}

open_trust_store() { find_trust_store && remember forget_certificates; }

# put_certificate NUMBER TEXT
put_certificate() { put_kept_file "$trust_store/keyway-bootstrap-$1.crt" overwrite 644 '' '' printf %s "$2"; }

is_unit() { [ "$(systemctl show --property LoadState --value -- "$1" 2>/dev/null)" = loaded ]; }

need_unit() { is_unit "$1" || lacks "the machine has no unit $1 to enable: install it, or give its contents"; }

# find_ntp_client [CLIENT]: sets ntp_unit, and ntp_config unless the client is systemd's.
find_ntp_client() {
	for candidate in \
		chrony:chrony:/etc/chrony/chrony.conf chrony:chronyd:/etc/chrony.conf \
		systemd-timesyncd:systemd-timesyncd: \
		ntp:ntpsec:/etc/ntpsec/ntp.conf ntp:ntp:/etc/ntp.conf ntp:ntpd:/etc/ntp.conf; do
		[ -z "${1-}" ] || [ "$1" = "${candidate%%:*}" ] || continue
		ntp_unit=$(field 2 "$candidate").service
		ntp_config=${candidate##*:}
		{ [ -z "$ntp_config" ] || [ -f "$ntp_config" ]; } && is_unit "$ntp_unit" && return
	done
	return 1
}

need_ntp_client() {
	find_ntp_client "$@" ||
		lacks "the bootstrap data sets up NTP: install ${1:-chrony, systemd-timesyncd or ntp} on the machine"
}

# ntp_sources SERVERS POOLS: the client's configuration with these sources in place of its own.
ntp_sources() {
	while IFS= read -r line || [ -n "$line" ]; do
		case $line in server[[:blank:]]* | pool[[:blank:]]*) ;; *) printf '%s\n' "$line" ;; esac
	done <"$ntp_config"
	for source in $1; do printf 'server %s iburst\n' "$source"; done
	for source in $2; do printf 'pool %s iburst\n' "$source"; done
}

# set_up_ntp CLIENT SERVERS POOLS
set_up_ntp() {
	find_ntp_client "$1" || { need_ntp_client "$1"; return 1; }
	if [ -n "$2$3" ] && [ -n "$ntp_config" ]; then
		sources=$(ntp_sources "$2" "$3") &&
			put_kept_file "$ntp_config" overwrite '' '' '' printf '%s\n' "$sources" || return
	elif [ -n "$2$3" ]; then
		put_kept_file /etc/systemd/timesyncd.conf.d/keyway-bootstrap.conf overwrite 644 '' '' \
			printf '[Time]\nNTP=%s\n' "$2${2:+${3:+ }}$3" || return
	fi
	set_up_unit "$ntp_unit" enable refresh && systemctl start "$ntp_unit"
}

keep_unit_file() { remember reload_later && keep "$1"; }

units_loaded=

# set_up_unit NAME VERB...
set_up_unit() {
	unit=$1
	shift
	[ -n "$units_loaded" ] || systemctl daemon-reload || return
	units_loaded=yes
	was=$(systemctl is-enabled -- "$unit" 2>/dev/null)
	running=
	if systemctl is-active --quiet -- "$unit" 2>/dev/null; then running=yes; fi
	[ -n "$running" ] || remember stop_unit "$unit" || return
	for verb; do
		case $verb:$was in
		unmask:masked) remember switch_unit mask "$unit" && systemctl unmask --quiet -- "$unit" ;;
		enable:enabled | enable:static) ;;
		enable:*) remember switch_unit disable "$unit" && systemctl enable --quiet -- "$unit" ;;
		disable:enabled) remember switch_unit enable "$unit" && systemctl disable --quiet -- "$unit" ;;
		esac || return
		[ -n "$running" ] || continue
		case $verb in
		stop | disable) remember restart_later "$unit" && systemctl stop -- "$unit" ;;
		refresh) remember restart_later "$unit" && systemctl try-restart -- "$unit" ;;
		esac || return
	done
}

unit_environment=/run/keyway-bootstrap.env

put_unit_environment() { put_file "$unit_environment" replace 600 '' '' "$@"; }

# While the script runs, a service of the data gets its environment from a file that a reboot
# clears. With the file as its condition too, an interrupted service does not run a second time.
tie_to_this_run() {
	case $1 in *.service) ;; *) return 0 ;; esac
	[ -f "/etc/systemd/system/$1" ] && [ ! -L "/etc/systemd/system/$1" ] || return 0
	drop_in=/etc/systemd/system/$1.d/keyway-bootstrap.conf
	unit_drop_ins="$unit_drop_ins $drop_in"
	make_folders "${drop_in%/*}" && note reload_later && remember drop_file "$drop_in" &&
		printf '[Unit]\nConditionPathExists=%s\n[Service]\nEnvironmentFile=%s\n' \
			"$unit_environment" "$unit_environment" >"$drop_in" &&
		divert_output "$1" >>"$drop_in" && sync "$drop_in"
}

# What a one-off service prints, such as a join token, must not stay in the journal.
# SELinux may forbid systemd to open the file, which would fail the service.
divert_output() {
	grep -q '^Type=oneshot' "/etc/systemd/system/$1" && [ ! -e /sys/fs/selinux/enforce ] || return 0
	grep -Eq '^Standard(Output|Error)=' "/etc/systemd/system/$1" ||
		printf 'StandardOutput=append:%s.%s.log\n' "$scratch" "$1"
}

start_units() {
	discard_at_end "$unit_environment"
	for unit; do tie_to_this_run "$unit" || return; done
	systemctl daemon-reload || return
	since=$(date +%s)
	systemctl start -- "$@"
	# shellcheck disable=SC2034 # For run.sh.
	status=$?
	journalctl --sync 2>/dev/null
	failures=
	for unit; do
		if systemctl is-failed --quiet -- "$unit"; then failures="$failures $unit"; else show_log "$unit"; fi
	done
	# The end of the log is what people see first.
	for unit in $failures; do
		show_log "$unit"
		say "the unit $unit failed"
		status=1
	done
	[ "$status" = 0 ] || [ -n "$failures" ] || say "systemd could not start all of: $*"
}

show_log() {
	journalctl --quiet --no-pager --output cat --since "@$since" --unit "$1"
	cat "$scratch.$1.log" 2>/dev/null || :
}
