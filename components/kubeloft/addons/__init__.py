"""What runs in a cluster besides Kubernetes and its pod network."""
