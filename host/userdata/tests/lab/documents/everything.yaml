## template: jinja
#cloud-config

write_files:
-   path: /etc/compare/pki/ca.key
    owner: root:root
    permissions: '0600'
    content: |
      name: {{ ds.meta_data.local_hostname }} {{ v1.instance_id }}
      'quotes' "and" $shell `text` 100% \n é

-   path: /etc/compare/base64
    encoding: "base64"
    owner: daemon:adm
    permissions: 0640
    content: |
      AAECA/8K
      aGk=
-   path: /etc/compare/packed
    encoding: gzip+base64
    owner: daemon
    content: PACKED
-   path: /etc/compare/binary
    encoding: gzip
    permissions: 644
    content: !!binary PACKED
-   path: /etc/compare/empty
-   path: /etc/issue
    append: true
    permissions: '0664'
    content: appended
-   path: /etc/compare/deferred
    defer: true
    owner: ann:staff
    content: later
bootcmd:
  - mkdir -p /etc/compare && echo "boot $INSTANCE_ID $(ls /etc/compare)" >/etc/compare/order
runcmd:
  - cd /etc/compare
  - "false"
  - "echo \"run $(umask) $(id -un ann)\\t\u00e9\" >>order"
  - [sh, -c, 'printf "<%s>" "$@" >words', sh, yes, 0644, 22:22, "it's", null]
  - touch /srv/compare/on-the-mount
hostname: renamed.example.com
timezone: Europe/Paris
mounts:
  - [tmpfs, /srv/compare, tmpfs, "size=1m,mode=0750", "0", "0"]
groups:
  - operators: [daemon]
  - plain
users:
  - name: ann
    passwd: $6$salt$hash
    gecos: Ann O'Nymous
    groups: plain, builders
    homedir: /srv/ann
    inactive: true
    lock_passwd: false
    shell: /bin/bash
    primary_group: team
    sudo: ALL=(ALL) NOPASSWD:ALL
    ssh_authorized_keys:
      - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA ann
  - name: bob
    uid: 4321
    passwd: $6$salt$other
    sudo: ["ALL=(ALL) /bin/ls", "ALL=(daemon) ALL"]
  - name: robot
    system: true
  - name: veteran
    shell: /bin/false
    passwd: $6$salt$ignored
    ssh_authorized_keys:
      - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIB veteran
