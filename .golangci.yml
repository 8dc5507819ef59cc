version: "2"

run:
  build-tags: [seccomp, runc_nocriu, netgo, osusergo, slow, manpages]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    # Imports point one way: cmd; launch and tools; sandbox and proc; container; store and host; safefs; pkg.
    # "make lint" checks the last step.
    depguard:
      rules:
        below-launch:
          files: ["**/internal/sandbox/**", "**/internal/proc/**", "**/internal/container/**", "**/internal/store/**", "**/internal/host/**", "**/internal/safefs/**"]
          deny:
            - pkg: github.com/aisb-runtime/aisb-runtime/internal/launch
            - pkg: github.com/aisb-runtime/aisb-runtime/internal/tools
        below-sandbox:
          files: ["**/internal/container/**", "**/internal/store/**", "**/internal/host/**", "**/internal/safefs/**"]
          deny:
            - pkg: github.com/aisb-runtime/aisb-runtime/internal/sandbox
            - pkg: github.com/aisb-runtime/aisb-runtime/internal/proc
        below-container:
          files: ["**/internal/store/**", "**/internal/host/**", "**/internal/safefs/**"]
          deny:
            - pkg: github.com/aisb-runtime/aisb-runtime/internal/container
        safefs:
          files: ["**/internal/safefs/**"]
          deny:
            - pkg: github.com/aisb-runtime/aisb-runtime/internal/store
            - pkg: github.com/aisb-runtime/aisb-runtime/internal/host
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
        - name: error-return
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofumpt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
