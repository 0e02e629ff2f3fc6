"""The `os` key: files, packages, sysctls, modules and commands on the nodes."""
