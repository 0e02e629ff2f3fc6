# This node's etcd member.
# shellcheck shell=bash
: "${STATE:?}" "${NODE:?}" "${URL_HOST:?}" "${PATIENCE:?}"

# etcd_at ENDPOINTS ARGUMENT...
etcd_at() {
  local pki=/etc/kubernetes/pki/etcd
  etcdctl --cacert $pki/ca.crt --cert $pki/healthcheck-client.crt --key $pki/healthcheck-client.key \
    --dial-timeout 2s --command-timeout 4s --endpoints "$@"
}

etcd_here() { etcd_at "https://$URL_HOST:2379" "$@"; }

etcd_healthy() { curl -fs --max-time 3 http://localhost:2381/health | grep -q '"health":"true"'; }

# start_etcd MEMBERS new|existing. The list stays in a patch, out of the shared configuration.
start_etcd() {
  local add='{"op": "add", "path": "/spec/containers/0/command/-", "value": "--initial-cluster%s"}'
  # shellcheck disable=SC2059
  printf "[$add, $add]\n" "=$1" "-state=$2" >/etc/kubernetes/patches/etcd-members+json.json
  install -d -m 0700 "$STATE/etcd"
  phase etcd local
}

stop_etcd() {
  rm -f /etc/kubernetes/manifests/etcd.yaml
  await 60 stopped etcd || crictl ps --quiet --name '^etcd$' | xargs -r crictl stop --timeout 0
}

# Join as a learner, which does not count toward quorum until it has caught up.
join_etcd() {
  local url=https://$URL_HOST:2380 members own added
  local cause="no etcd member answers at ${PEERS-}"
  if [[ -e $STATE/left ]]; then
    PEERS=${PEERS:+$PEERS,}https://$URL_HOST:2379
    cause="it has left etcd, as have its peers; restore the edit that replaced it, and let that finish"
  fi
  members=$(await 60 etcd_at "${PEERS:?}" member list) || fail "$cause"
  own=$(grep -F ", $url, " <<<"$members" || true)
  if [[ $own == *", $NODE, "*false && -d $STATE/etcd/member ]]; then
    phase etcd local # An earlier attempt got as far as voting.
    return
  fi
  stop_etcd
  [[ ! $own ]] || await 60 etcd_at "$PEERS" member remove "${own%%,*}" ||
    fail "cannot remove the etcd member that an earlier attempt left"
  rm -rf "$STATE/etcd"
  # etcd refuses new members until all have been in touch for five seconds.
  added=$(await 60 etcd_at "$PEERS" member add "$NODE" --learner --peer-urls "$url") ||
    fail "etcd refused a new member for 60 s"
  start_etcd "$(sed -n 's/^ETCD_INITIAL_CLUSTER="\(.*\)"/\1/p' <<<"$added")" existing
  await "$PATIENCE" etcd_at "$PEERS" member promote "$(awk '/^Member/ {print $2}' <<<"$added")" || {
    show_logs etcd
    fail "gave up after $PATIENCE s waiting for its etcd member to catch up"
  }
}

# Before this member restarts: refuse if the rest could not carry on, and hand over leadership.
spare_etcd() {
  local voters others healthy status
  etcd_healthy || return 0 # It adds nothing to the quorum as it is.
  voters=$(etcd_here member list | grep 'false$')
  others=$(grep -vF ", $NODE, " <<<"$voters" | cut -d' ' -f5 | tr -d , | paste -sd, || true)
  [[ $others ]] || return 0
  healthy=$(etcd_at "$others" endpoint health 2>&1 | awk '/ is healthy/ {print $1}' || true)
  voters=$(wc -l <<<"$voters")
  ((voters < 3 || $(wc -w <<<"$healthy") > voters / 2)) ||
    fail "etcd would lose quorum: of $others only ${healthy:-none} is healthy; replace the dead node first"
  status=$(etcd_here endpoint status -w fields)
  [[ $healthy && $(field MemberID <<<"$status") == "$(field Leader <<<"$status")" ]] || return 0
  etcd_here move-leader "$(etcd_at "${healthy%%$'\n'*}" endpoint status | cut -d' ' -f2 | tr -d ,)" || true
}

field() { awk -v name="\"$1\"" '$1 == name {print $3}'; }
