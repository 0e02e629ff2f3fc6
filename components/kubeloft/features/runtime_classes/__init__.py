"""A RuntimeClass for each runtime that a pool adds to containerd."""
