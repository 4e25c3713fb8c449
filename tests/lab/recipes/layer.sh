#!/bin/sh
# Installs the packages in DEBS over ROOT, and keeps the difference in $OUT as an overlay layer.
# usage: layer.sh ROOT DEBS
set -eu
if [ -z "${UNSHARED:-}" ]; then
    UNSHARED=1 exec unshare --mount --net --pid --uts --fork sh "$0" "$@"
fi
mkdir merged work
mount -t overlay overlay -o "lowerdir=$1,upperdir=$OUT,workdir=$PWD/work" merged
mount -t proc -o ro proc merged/proc
mount -t tmpfs tmpfs merged/run
mount --bind "$2" merged/mnt
printf '#!/bin/sh\nexit 101\n' >merged/usr/sbin/policy-rc.d
chmod +x merged/usr/sbin/policy-rc.d
env -i PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive chroot merged \
    sh -c 'find /mnt -name "*.deb" -exec apt-get install --yes --no-install-recommends {} + && apt-get clean'
rm merged/usr/sbin/policy-rc.d
