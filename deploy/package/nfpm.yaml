name: aisb-runtime
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The aisb-runtime maintainers
homepage: https://github.com/aisb-runtime/aisb-runtime
license: Apache-2.0
description: |
  OCI runtime for AI agents and other untrusted code
  Runs a command with no privileges, bounded resources, and a network that
  reaches only the hosts you list.
recommends: [e2fsprogs, git]
contents:
  - {src: dist/stage/bin/aisb-runtime, dst: /usr/bin/aisb-runtime}
  - {src: dist/stage/share/aisb-runtime, dst: /usr/share/aisb-runtime, type: tree}
  - {src: dist/stage/share/doc/aisb-runtime, dst: /usr/share/doc/aisb-runtime, type: tree}
  - {src: dist/stage/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: dist/stage/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
  - {src: dist/stage/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/}
  - {src: dist/stage/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {src: dist/stage/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/, packager: rpm}
overrides:
  deb:
    recommends: [e2fsprogs, git, uidmap]
    scripts:
      postinstall: deploy/package/postinst
      preremove: deploy/package/prerm
