#!/bin/sh
# Makes the key that signs what the mirror serves: public.gpg, and sign.sh to clear-sign its input.
set -eu
cat >"$OUT/sign.sh" <<'END'
set -eu
GNUPGHOME=$(mktemp -d)
export GNUPGHOME
trap 'gpgconf --kill gpg-agent; rm -rf "$GNUPGHOME"' EXIT
cd "$(dirname "$0")"
if [ -e secret.gpg ]; then
    gpg --batch --quiet --import secret.gpg
else
    gpg --batch --passphrase '' --quick-generate-key 'Keyway lab' ed25519 sign never
    gpg --export >public.gpg
    gpg --export-secret-keys >secret.gpg
fi
gpg --batch --digest-algo SHA256 --clearsign
END
echo 'The first use makes the key.' | sh "$OUT/sign.sh"
