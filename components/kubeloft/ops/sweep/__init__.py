"""Deletes what the controllers of a cluster made in its cloud, once its machines are gone."""
