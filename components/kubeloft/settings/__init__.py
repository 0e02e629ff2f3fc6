"""What users set on Kubernetes' components, etcd and containerd: its checks, and its merging.

`checks` runs at preview, and `merge` as a node's files are written. See docs/settings.md.
"""
