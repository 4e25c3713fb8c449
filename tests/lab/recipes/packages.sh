#!/bin/sh
# Builds small packages and their repositories in $OUT/deb and $OUT/rpm, with the tools in LAYER.
# `PackageFormat::repositories` says what each holds.
# usage: packages.sh ROOT LAYER
set -eu
if [ -z "${UNSHARED:-}" ]; then
    UNSHARED=1 exec unshare --mount --net --pid --uts --fork sh "$0" "$@"
fi
if [ $# -gt 0 ]; then
    mkdir merged upper work
    mount -t overlay overlay -o "lowerdir=$2:$1,upperdir=$PWD/upper,workdir=$PWD/work" merged
    mount -t proc -o ro proc merged/proc
    mount --bind "$OUT" merged/mnt
    mount -t tmpfs tmpfs merged/dev
    for device in null random urandom; do
        touch merged/dev/$device
        mount --bind /dev/$device merged/dev/$device
    done
    cp "$0" merged/recipe.sh
    exec env -i UNSHARED=1 HOME=/root PATH=/usr/sbin:/usr/bin chroot merged sh /recipe.sh
fi

# usage: deb_package NAME VERSION [DEPENDENCY]
deb_package() {
    tree=$(mktemp -d)
    chmod 755 "$tree"
    mkdir -p "$tree/DEBIAN" "$tree/usr/share"
    echo "$2" >"$tree/usr/share/$1"
    printf '%s\n' "Package: $1" "Version: $2" "Architecture: all" "Maintainer: Keyway lab" \
        "Description: A test package" ${3:+"Depends: $3"} >"$tree/DEBIAN/control"
    dpkg-deb -Zgzip --build "$tree" .
}

# usage: rpm_package NAME VERSION [DEPENDENCY [PROVISIONS]]
rpm_package() {
    cat >/tmp/spec <<END
Name: $1
Version: $2
Release: 1
Summary: A test package
License: none
BuildArch: noarch
${3:+Requires: $3}
${4:+Provides: $4}
%description
%install
mkdir -p %{buildroot}/usr/share
echo $2 >%{buildroot}/usr/share/$1
%files
/usr/share/$1
END
    rpmbuild -bb --define "_rpmdir $PWD" --define '__os_install_post %{nil}' /tmp/spec
}

# usage: deb_index [SIGNER]
deb_index() {
    apt-ftparchive packages . >Packages
    apt-ftparchive release . >/tmp/Release
    mv /tmp/Release .
    [ $# = 0 ] || gpg --batch --local-user "$1" --clearsign --output InRelease Release
}

# usage: rpm_index [SIGNER]
rpm_index() {
    [ $# = 0 ] || rpmsign --define '__gpg /usr/bin/gpg' --define "_gpg_name $1" --addsign noarch/*.rpm
    createrepo_c --no-database .
}

enter() {
    mkdir -p "/mnt/$format/$1"
    cd "/mnt/$format/$1"
}

for signer in own extra; do
    gpg --batch --passphrase '' --quick-generate-key "$signer@lab.test" rsa2048 sign never
done
for format in deb rpm; do
    enter own
    ${format}_package lab-library 1
    ${format}_package lab-tool 1 lab-library
    cp -R . ../later
    ${format}_index own@lab.test

    enter later
    ${format}_package lab-tool 2 lab-library
    ${format}_index own@lab.test

    enter extra
    ${format}_package lab-extra 1
    cp -R . ../unsigned
    ${format}_index extra@lab.test

    enter unsigned
    ${format}_index

    enter disc
    ${format}_package lab-library 0
    ${format}_package lab-tool 0 lab-library
    ${format}_index

    enter .
    genisoimage -quiet -r -o packages.iso disc
    mke2fs -q -t ext2 -d disc packages.ext2 1M
    for signer in own extra; do
        gpg --armor --export "$signer@lab.test" >"$signer.asc"
    done
done
enter .
rpm_package lab-system 1 '' 'iptables, iproute, system-release, system-release(releasever) = 9'
