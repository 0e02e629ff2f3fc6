"""The user's own manifests and Helm charts, applied once the cluster is ready."""
