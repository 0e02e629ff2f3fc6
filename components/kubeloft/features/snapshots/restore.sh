# The stages of a restore. Each ends on all control-plane and etcd nodes before the next begins.
# It is seldom needed, so it is sent with each call and not staged.
# shellcheck shell=bash

# Make the new data folder beside the old one. Nothing that runs is touched.
restore_stage() {
  if joined; then check_version; fi
  runs_etcd || return 0
  local work=${STATE:?}/restore revision each
  rm -rf "$work"
  install -d -m 0700 "$work"
  for each in "${PASSPHRASES[@]:?}" ""; do # One for each generation of keys.
    [[ $each ]] || fail "none of the cluster's keys opens the snapshot"
    tail -n +2 "$STATE/restore.snapshot" |
      openssl enc -d -aes-256-ctr -pbkdf2 -pass fd:4 4<<<"$each" | tar -xzC "$work" etcd.db && break
  done
  revision=$("${ETCD_TOOLS:?}/etcdutl" snapshot status -w fields "$work/etcd.db" | field Revision)
  # Every watcher must find its revision compacted, or it would trust a cache from the future.
  "$ETCD_TOOLS/etcdutl" snapshot restore "$work/etcd.db" --data-dir "$work/etcd" --name "${NODE:?}" \
    --initial-cluster "${MEMBERS:?}" --initial-cluster-token "${REQUEST:?}-${REVISION:?}" \
    --initial-advertise-peer-urls "https://${URL_HOST:?}:2380" \
    --bump-revision $((REVISION > revision ? REVISION - revision : 1000000000)) --mark-compacted
  rm "$work/etcd.db" "$STATE/restore.snapshot"
}

restore_stop() {
  rm -f "$STATE/restores/$REQUEST" /etc/kubernetes/manifests/{etcd,kube-*}.yaml
  forget_pods
  [[ ! $(crictl ps --quiet) ]] || fail "its containers did not stop"
}

restore_swap() {
  if runs_etcd; then
    local kept=$STATE/etcd.before-$REQUEST # A second attempt must not overwrite it.
    [[ ! -d $STATE/etcd || -e $kept ]] || mv "$STATE/etcd" "$kept"
    rm -rf "$STATE/etcd"
    mv "$STATE/restore/etcd" "$STATE/etcd"
    rm -rf "$STATE/restore"
  fi
  note_restore swapped
}

restore_start() {
  if joined; then
    place "${STAGED:?}/control" "$STATE/active/control"
    rm -f /etc/kubernetes/pki/apiserver.{crt,key}
    issue_certificates
  else
    install_control_files
  fi
  if runs_etcd; then start_etcd "$MEMBERS" new; fi
  start_control_plane
  start_kubelet
  commit_control
  rm -rf "$STATE"/{rollback,rejoining}
  touch "$STATE/joined"
}

restore_await() { await_pods || give_up_on_pods; }

restore_end() { note_restore "done"; }

note_restore() {
  mkdir -p "$STATE/restores"
  put "$STATE/restores/$REQUEST" "$1"
  sync -f "$STATE"
}

# A node that registers anew may get another pod range, so nothing of its old one may stay.
forget_pods() {
  systemctl stop kubelet
  crictl ps --quiet | xargs -r -P 16 -n 1 crictl stop --timeout 5 || true
  crictl rmp --all --force || true
  rm -rf /var/lib/cni/networks /run/flannel/subnet.env
}

# A worker's part. Its kubelet has cached what the cluster no longer remembers.
restore_worker() {
  [[ -e /var/lib/kubeloft/joined ]] || return 0
  PATH=/usr/local/bin:/usr/sbin:/sbin:$PATH
  [[ ${KNOWN-} ]] || forget_pods
  systemctl restart kubelet
}
