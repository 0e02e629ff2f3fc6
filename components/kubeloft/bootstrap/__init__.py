"""From reachable machines to a cluster: the Command graph and the Kubernetes objects."""
