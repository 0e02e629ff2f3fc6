"""The `files` of the API server, the controller manager and the scheduler."""
