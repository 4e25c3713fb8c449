# Starts the runner in the folder $1 as the unit $2, waits for it, and prints the verdict.
folder=$1
if [ ! -e "$folder/exit" ]; then
  systemd-run -q --collect --unit "$2" -p Type=oneshot -p KillMode=process /bin/sh "$folder/runner" "$folder"
  flock "$folder/lock" true
fi
if [ -e "$folder/exit" ]; then
  read -r verdict <"$folder/exit"
  echo "$verdict"
elif [ -e "$folder/started" ]; then
  echo interrupted
else
  exit 1
fi
