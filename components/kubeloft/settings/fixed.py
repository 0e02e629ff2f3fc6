"""What kubeloft sets on nodes, where both the node's files and the checks need it."""

AUDIT_LOGS = "/var/log/kubernetes"
ETCD_DATA = "/var/lib/kubeloft/etcd"
HOSTS = "/etc/containerd/certs.d"
# Initial cluster members may begin at cluster version 3.0. etcd 3.6 takes that entry for a
# downgrade when it replays its log, and writes a snapshot that mixes old and new members. After a
# second restart it then counts the wrong voters. An early snapshot keeps the entry out of replays.
SNAPSHOT_COUNT = 500
