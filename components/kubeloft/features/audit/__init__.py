"""`kubeloft audit`: the live nodes against the CIS Kubernetes Benchmark."""
