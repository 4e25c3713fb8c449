# Prints two lines for each unit: whether it is enabled, and whether it is active.
for unit; do
  printf '%s\n' "$(systemctl is-enabled -- "$unit" 2>/dev/null)" "$(systemctl is-active -- "$unit")"
done
