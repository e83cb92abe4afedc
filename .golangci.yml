version: "2"
run:
  allow-serial-runners: true
  build-tags: [faults]
linters:
  default: standard
  enable: [errorlint, misspell, unconvert]
  settings:
    misspell:
      ignore-rules: [cancelled]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
