# The certificates of control-plane and etcd nodes.
# shellcheck shell=bash
: "${STATE:?}" "${STAGED:?}" "${ROLE:?}" "${PODS:?}"
KUBELET_PEM=/var/lib/kubelet/pki/kubelet-client-current.pem

# Make those that are missing, and reissue all if other CAs sign than at the last `converge`.
issue_certificates() {
  local key=/etc/kubernetes/pki/etcd/ca.key
  if [[ -e $STATE/active/control$key ]] && ! cmp -s {,"$STATE/active/control"}$key; then reissue || return; fi
  if [[ $ROLE == etcd ]]; then
    local name
    for name in server peer healthcheck-client; do phase certs "etcd-$name" || return; done
    # It has no CA to sign a kubelet's certificate with, so the kubelet asks with a token.
    [[ -e /etc/kubernetes/kubelet.conf ]] ||
      install -m 0600 "$STAGED/bootstrap.conf" /etc/kubernetes/bootstrap-kubelet.conf
    return
  fi
  phase certs all || return
  if [[ ! -e /etc/kubernetes/kubelet.conf ]] || ! lasts 0 $KUBELET_PEM; then
    rm -f /etc/kubernetes/kubelet.conf
    phase kubeconfig all && free_kubelet_certificate || return
  fi
  embed_cas /etc/kubernetes/pki/ca.crt && share_admin_conf
}

# lasts DAYS FILE
lasts() { openssl x509 -checkend $(($1 * 86400 + 60)) -noout -in "$2"; }

# Move the certificate to the file that the kubelet rotates, sparing kubeadm's later restart.
free_kubelet_certificate() {
  local conf=/etc/kubernetes/kubelet.conf pem=$KUBELET_PEM
  mkdir -p "${pem%/*}" || return
  # One at a time: uutils' base64 before 0.4.0 refuses padding in the middle of its input.
  (umask 077 && awk '/client-.*-data:/ {print $2}' $conf |
    while read -r data; do base64 -d <<<"$data" || exit; done >"${pem/current/first}") || return
  sed -Ei "s#(client-(certificate|key))-data: .*#\1: $pem#" $conf || return
  ln -sf "${pem/current/first}" $pem
}

share_admin_conf() {
  if [[ ${ADMIN_GROUP-} ]]; then groupadd --force "$ADMIN_GROUP" || return; fi
  chown "root:${ADMIN_GROUP:-root}" /etc/kubernetes/admin.conf || return
  chmod "$([[ ${ADMIN_GROUP-} ]] && echo 0640 || echo 0600)" /etc/kubernetes/admin.conf
}

# New files only. etcd reads them at each handshake, so members whose certificates have expired
# find each other again before any of them is restarted.
renew_files() {
  ! lost_etcd_data || fail "its etcd member has lost its data; repair that before a renewal"
  reissue
  [[ $ROLE == control-plane ]] || return 0
  share_admin_conf
  # A kubelet cannot start with an expired certificate, and so could restart no static pod.
  lasts 0 $KUBELET_PEM && return
  issue_certificates
  systemctl restart kubelet
}

reissue() {
  local name names=(etcd-server etcd-peer etcd-healthcheck-client)
  [[ $ROLE == etcd ]] || names=(all)
  for name in "${names[@]}"; do
    kubeadm certs renew "$name" --config /etc/kubernetes/kubeadm.yaml || return
  done
  [[ $ROLE == etcd ]] || embed_cas /etc/kubernetes/pki/ca.crt
}

renew_if_asked() {
  [[ ${RENEWAL:?} != "$(cat "$STATE/renewal")" ]] || return 0
  renew_files
  echo "$RENEWAL" >"$STATE/renewal"
}

# The timer's verb. etcd needs no restart, so two nodes that renew together cost no quorum.
renew() {
  local name oldest=apiserver-kubelet-client # Unlike the serving one, no reconfiguration renews it.
  joined || return 0
  [[ $ROLE == control-plane ]] || oldest=etcd/peer
  lasts 90 "/etc/kubernetes/pki/$oldest.crt" && return
  renew_files
  for name in "${PODS[@]}"; do
    [[ $name == etcd ]] || crictl ps --quiet --name "^$name\$" |
      xargs -r crictl stop --timeout $((${SHUTDOWN_DELAY:?} + 27))
  done
  await_pods || fail "a control-plane pod did not return after its certificate was renewed"
}
