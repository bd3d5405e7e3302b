version: "2"
run:
  build-tags: [e2e, extended, shared, soak]
linters:
  default: standard
  enable: [errorlint, forbidigo, misspell, unconvert, revive]
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^testing\.\w+\.Skip(f|Now)?$
          msg: a test that cannot run fails; give it a build tag and a make target
    errcheck:
      exclude-functions:
        - (io.Closer).Close
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-return
        - name: error-strings
        - name: indent-error-flow
        - name: receiver-naming
        - name: unreachable-code
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
