# Give files the owners and modes that the benchmark asks for. `etcd` does so for its folder alone.
# shellcheck shell=bash
set -euo pipefail
shopt -s nullglob
k=/etc/kubernetes data=/var/lib/kubeloft/etcd

# etcd still runs as root, as kubeadm starts it, and so can write there.
if [[ -d $data ]]; then
  getent group etcd >/dev/null || groupadd --system etcd
  getent passwd etcd >/dev/null || useradd --system --gid etcd --no-create-home \
    --home-dir /nonexistent --shell /usr/sbin/nologin etcd
  chown etcd:etcd $data
  chmod 0700 $data
fi
[[ ${1-} != etcd ]] || exit 0

# admin.conf is left to `share_admin_conf`, which knows of `controlPlane.adminGroup`.
for file in $k/manifests/{etcd,kube-{apiserver,controller-manager,scheduler}}.yaml \
  $k/{super-admin,controller-manager,scheduler,kubelet}.conf /etc/kubeloft/kubelet.yaml \
  /etc/systemd/system/kubelet.service{,.d/*.conf}; do
  [[ -e $file ]] || continue
  chown root:root "$file"
  chmod 0600 "$file"
done
[[ ! -d $k/pki ]] || chown -R --no-dereference root:root $k/pki
