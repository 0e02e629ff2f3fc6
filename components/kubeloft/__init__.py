"""One Pulumi stack file to a production Kubernetes cluster."""
