# `kubeadm init` needs the address before admin.conf has any rights, so kube-vip starts with
# super-admin.conf. A joining machine has no such file, and its kube-vip waits for this change.
- >-
  cp -p /etc/kubernetes/manifests/kube-vip.yaml /etc/kubernetes/kube-vip.new &&
  sed -i s/super-admin.conf/admin.conf/ /etc/kubernetes/kube-vip.new &&
  mv /etc/kubernetes/kube-vip.new /etc/kubernetes/manifests/kube-vip.yaml
