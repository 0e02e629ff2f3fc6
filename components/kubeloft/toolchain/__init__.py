"""Pulumi, its plugins, and the artifact bundles that nodes install from."""
