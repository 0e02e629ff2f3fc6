# A node's own part in its removal.
# shellcheck shell=bash

# The first half of leaving: nothing here may register this node again, or answer for the API.
withdraw() {
  touch "$STATE/left"
  if [[ $ROLE == control-plane ]]; then stop_control_plane; fi
  systemctl stop kubelet
  forbid_kubelet
}

# Wipe a machine that outlives its membership. Keep what is staged for a later generation.
reset() {
  systemctl stop kubelet || true
  forbid_kubelet
  crictl rmp --all --force || true
  crictl ps --quiet | xargs -r crictl stop --timeout 0 || true
  findmnt -rno TARGET | { grep '^/var/lib/kubelet/' || true; } | sort -r | xargs -r umount
  revert_os "$STATE/none"
  place "$STATE/none" "$STATE/active/node"
  place "$STATE/none" "$STATE/active/control"
  # --one-file-system: whatever is still mounted there is someone's volume.
  rm -rf --one-file-system /etc/kubernetes /etc/cni/net.d /var/lib/{kubelet,cni} /run/flannel \
    "$STATE"/{active,os,upgraded,etcd,joined,left,api-hosts,renewal,rollback,rejoining,repinning,etcd.before-repair}
  local link hosts
  for link in cni0 flannel.1 flannel-v6.1 kube-bridge kubeloft0 kubeloft-vlan; do ip link delete "$link" 2>/dev/null || true; done
  hosts=$(grep -v ' # kubeloft$' /etc/hosts) && echo "$hosts" >/etc/hosts
  [[ ${LEAVING:?} != "$INSTANCE" ]] || rm -rf "$STAGED" /opt/kubeloft
}
