#!/bin/sh
# Makes the key that signs the lab's package repository.
set -eu
GNUPGHOME=$(mktemp -d)
export GNUPGHOME
trap 'gpgconf --kill gpg-agent; rm -rf "$GNUPGHOME"' EXIT
gpg --batch --passphrase '' --quick-generate-key 'Keyway lab' ed25519 sign never
gpg --export >"$OUT/public.gpg"
gpg --export-secret-keys >"$OUT/secret.gpg"
