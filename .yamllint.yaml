extends: default
ignore-from-file: .gitignore
rules:
  document-start: disable
  line-length: {max: 100}
  truthy: {check-keys: false}
