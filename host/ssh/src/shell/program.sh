#!/bin/sh
# The program that runs as root on the machine for as long as the connection lasts.
# usage: NONCE($0) SALT PARENT_FOLDER LEASE_SECONDS
#
# `serve` reads requests: lines of the nonce and a call to a function below. All that has
# something to say writes a line to descriptor 5, and `report` alone writes to the channel.
# Descriptor 8 is the lock. The files of request N are N.* in a private folder.
# Lines that are comments, and indentation, are removed before this is sent.

nonce=$0
# The nonce shows in process lists, so it cannot delimit the output of commands by itself.
marker=$0$1
folder=$2/keyway-shell.$$
lease=$3
tick=$((lease / 5 > 0 ? lease / 5 : 1))

# Copies exactly $1 bytes of the requests.
take() {
    exec dd bs=65536 iflag=fullblock,count_bytes count="$1" status=none 8>&-
}

take_gzipped() {
    exec 8>&-
    take "$1" | gzip -d
}

# receive ID FILE LENGTH TAKER LAST_LINE: appends the payload that follows the request to a file.
receive() {
    spoilt=
    if [ -e "$1.unwritten" ]; then
        (take "$3") >/dev/null
    elif ! ("$4" "$3" >>"$2") 2>"$1.err"; then
        true >"$1.unwritten"
        spoilt=1
        echo "unwritten $1" >&5
    fi
    # After a failure, an unknown part of the payload is left, which must not pass for requests.
    while read -r rest && [ "$rest" != "$5" ]; do :; done
    # With no last line, the failure was a cut, and the next upload goes on from what has arrived.
    [ "$spoilt$rest" != "1$5" ] || rm -f -- "$2"
}

# Copies its input until that ends, the file size limit is met, or the watchdog steps in.
# The rest is thrown away, so that the writer neither blocks nor dies.
copy() {
    exec 6<&0 5>&- 7>&-
    cat <&6 &
    echo "$!" >"$1"
    wait "$!"
    result=$?
    true >"$1"
    [ "$result" = 0 ] && return
    [ "$result" -gt 128 ] || true >"$id.cut"
    setsid cat <&6 >/dev/null &
}

# enter group|tree: makes this subshell the command's, and says how its processes can be found.
enter() {
    read -r pid _ </proc/self/stat
    echo "$pid $1" >"$id.pid" || exit 125
    # Only now: whoever came too early to see the pid has left one of these signs.
    if [ -e "$id.killed" ] || [ ! -s open ]; then exit 143; fi
    [ ! -e "$id.in" ] || exec <"$id.in"
    cd / || exit 125
    unset OLDPWD
    umask 022
}

# program NAME=VALUE... -- PROGRAM ARGUMENT...: runs what may flood us or leave a daemon.
program() {
    {
        {
            (
                exec 2>&7 5>&- 7>&-
                enter group
                while [ "$1" != -- ]; do
                    export "${1?}"
                    shift
                done
                shift
                exec "$@"
            )
            echo "$?" >"$id.status"
            # Children that ignored the signal must not outlive the command.
            [ ! -e "$id.killed" ] || kill_job KILL "$id.pid"
            true >"$id.pid"
        } | {
            trap '' XFSZ
            ulimit -f "$((max / 512 + 1))"
            copy "$id.out-reader" >"$id.out"
        }
    } 7>&1 | copy "$id.err-reader" | tail -c "$((max + 1))" >"$id.err" || cut=1
    read -r status <"$id.status"
    true >"$id.status"
}

# if_found NAME NAME=VALUE... -- PROGRAM ARGUMENT...: spares `program` its processes.
if_found() {
    if command -v -- "$1"; then
        shift
        program "$@"
    else
        status=missing
    fi
}

# script FUNCTION INPUT ARGUMENT...: runs what does neither, for one process instead of ten.
script() {
    function=$1 inline=$2
    shift 2
    (
        exec 5>&- >"$id.out" 2>"$id.err"
        enter tree
        "$function" "$@"
    )
    status=$?
    true >"$id.pid"
}

# Prints a script's input. A short text has come with the request.
input() {
    if [ -z "$inline" ]; then
        cat
    elif ! printf %s "$inline" 2>/dev/null; then
        echo "a write failed: is the disk full?" >&2
        return 1
    fi
}

# is_large FILE [SIZE]. Asking for the size would cost a process, so without it a program counts.
is_large() {
    if [ "$#" = 2 ]; then [ "$2" -gt 1000000 ]; else [ -x "$1" ]; fi
}

# sha256 FILE [SIZE]: prints the hash, a space and more. OpenSSL is slow to start, but it uses the
# processor's hashing instructions, which an older sha256sum does not.
sha256() {
    { is_large "$@" && openssl dgst -sha256 -r <"$1" 2>/dev/null; } || sha256sum <"$1"
}

# job ID MAX_OUTPUT program|if_found|script ...: one command of a chain.
job() {
    id=$1 max=$2 killed=0 cut=0 status=
    shift 2
    if [ "$failed" ] || [ -e "$id.skip" ]; then
        failed=1
        echo "skipped $id" >&5
        return
    fi
    if [ ! -e "$id.unwritten" ]; then
        echo "started $id" >&5
        "$@"
    fi
    [ "$status" = 0 ] || failed=1
    if [ "$status" = missing ]; then
        echo "missing $id" >&5
        return
    fi
    [ ! -e "$id.cut" ] || cut=1
    if [ -e "$id.killed" ]; then
        killed=1 failed=1
        [ "$status" != 0 ] || status=143
    fi
    echo "reply $id $max ${status:-125} $killed $cut" >&5
}

# Starts the subshell of a chain, which must not keep the lock alive.
chain() {
    exec </dev/null 8>&-
    failed=
}

# Kills a process and all below it. Each is stopped first, so that it starts no other.
kill_tree() {
    kill -s STOP "$1" || return
    for process in /proc/[0-9]*; do
        read -r fields <"$process/stat" || continue
        case ${fields##*) } in ?" $1 "*) kill_tree "${process##*/}" ;; esac
    done
    kill -s KILL "$1"
}

# kill_job SIGNAL PID_FILE. A program that has only just begun does not lead a group yet.
kill_job() {
    read -r pid kind <"$2" || return
    if [ "$kind" = tree ]; then
        kill_tree "$pid"
    else
        kill -s "$1" -- "-$pid" || [ -s "${2%.pid}.status" ] || kill -s "$1" -- "$pid" "-$pid"
    fi
}

# signal SIGNAL ID
signal() {
    true >"$2.skip"
    true >"$2.killed"
    kill_job "$1" "$2.pid"
}

# skip ID SKIPPED_ID...
skip() {
    request=$1
    shift
    for id; do true >"$id.skip"; done
    echo "reply $request 0 0 0 0" >&5
}

# try_lock FILE TRIES SECONDS_EACH: gives 1 if another holds the lock, and more for an error.
try_lock() {
    [ "$locked" != "$1" ] || return 0
    if [ "$locked" ]; then
        echo "this shell holds $locked already" >&2
        return 2
    fi
    [ -d "${1%/*}/" ] || mkdir -p -- "${1%/*}" || return 2
    command exec 8>>"$1" || return 2
    tries=$2
    until flock -w "$3" 8; do
        result=$? tries=$((tries - 1))
        if [ "$result" != 1 ] || [ "$tries" = 0 ]; then return "$result"; fi
        echo >lease
    done
    locked=$1
}

# lock ID MAX_OUTPUT FILE TRIES SECONDS_EACH: holds up all later requests, which may rely on the lock.
lock() {
    try_lock "$3" "$4" "$5" 2>"$1.err"
    echo "reply $1 $2 $? 0 0" >&5
}

kill_jobs() {
    true >open
    for file in ./*.pid; do kill_job KILL "$file"; done
}

# Jobs that are dying may still add a file.
remove_folder() {
    rm -rf "$folder" || rm -rf "$folder" || rm -rf "$folder"
}

# A reader that sleeps after its command has ended has read all, and waits for a daemon.
release_readers() {
    for file in ./*-reader; do
        [ -s "${file%.*}.status" ] && read -r pid <"$file" &&
            read -r _ _ state _ <"/proc/$pid/stat" && [ "$state" = S ] && kill "$pid"
    done
}

# When packets just vanish, nothing else would end the jobs and free the lock for hours.
watchdog() {
    idle=0
    while sleep "$tick" && [ -s open ]; do
        release_readers
        idle=$((idle + tick))
        [ ! -s lease ] || idle=0
        true >lease
        if [ "$idle" -ge "$lease" ]; then
            kill_jobs
            kill -s KILL "$server"
            remove_folder
            echo quit >&5
        else
            echo alive >&5
        fi
    done
}

# A terminal that hangs up ends the input and also sends signals, which must not cut this short.
stop_serving() {
    trap '' EXIT HUP INT PIPE QUIT TERM
    kill_jobs
    echo quit >&5
    exit
}

serve() {
    exec 5>&1 >/dev/null
    read -r server _ </proc/self/stat
    watchdog </dev/null &
    trap stop_serving EXIT HUP INT PIPE QUIT TERM
    locked=
    while read -r tag line && [ "$tag" = "$nonce" ]; do
        echo >lease
        eval "$line"
        # Makes the shell forget the jobs that have ended.
        jobs
    done
    stop_serving
}

say() {
    printf '%s%s\n' "$marker" "$*"
}

report() {
    set --
    while read -r event id max rest && [ "$event" != quit ]; do
        say "$event" "$id" "$rest"
        case $event in
            reply)
                [ ! -s "$id.out" ] || head -c "$((max + 1))" "$id.out"
                say end
                [ ! -s "$id.err" ] || tail -c "$((max + 1))" "$id.err"
                say end
                ;;
            skipped | missing) ;;
            *) continue ;;
        esac
        # Emptying a file needs no process, so files are removed only now and then.
        for file in "$id".*; do
            [ ! -s "$file" ] || true >"$file"
            set -- "$@" "$file"
        done
        if [ "$#" -gt 200 ]; then
            rm -f -- "$@"
            set --
        fi
    done
}

unfit() {
    say unfit "$1"
    exit 1
}

exec 2>/dev/null
umask 077
HOME=~root
export HOME USER=root LOGNAME=root
for tool in cat dd flock head setsid sha256sum sleep tail; do
    command -v "$tool" >/dev/null || unfit "$tool is missing"
done
# Secrets pass through it.
PATH=/nowhere printf '' || unfit "printf is not built into sh"
# shellcheck disable=SC2034 # Requests name it, as a command may bring a PATH of its own.
setsid=$(command -v setsid)
echo ab | { (take 1) >/dev/null && read -r rest && [ "$rest" = b ]; } ||
    unfit "dd cannot read an exact number of bytes"
# A shell that was killed outright has left its folder behind.
for old in "${folder%.*}".*; do
    if [ -d "$old" ] && { [ "$old" = "$folder" ] || [ ! -d "/proc/${old##*.}" ]; }; then
        rm -rf "$old"
    fi
done
{ mkdir "$folder" && cd "$folder" && echo >open; } || unfit "cannot write in $2"
if command -v gzip >/dev/null; then say gzip; fi
# Commands would inherit signals that are ignored, so until they have ended these are only caught.
trap : HUP INT PIPE QUIT TERM
serve | report
trap '' HUP INT PIPE QUIT TERM
remove_folder
say closed
