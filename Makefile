PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
IMAGE ?= localhost/aisb-node:latest

# sudo's PATH seldom has go.
GO ?= $(firstword $(shell command -v go) $(wildcard /usr/local/go/bin/go /snap/bin/go))
STATIC := -ldflags '-s -w -linkmode external -extldflags -static'
TAGS := seccomp,runc_nocriu,netgo,osusergo
# Every go command gets the same flags, so that they share one build cache.
GOBUILD := -trimpath -tags $(TAGS)
SLOW := -trimpath -tags $(TAGS),slow

DEV_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/aisb-dev
RUNC := $(DEV_CACHE)/bench/runc
LINTER_VERSION := v2.15.0
LINTER := $(DEV_CACHE)/golangci-lint-$(LINTER_VERSION)/golangci-lint
NFPM_VERSION := v2.45.2
NFPM := $(DEV_CACHE)/nfpm-$(NFPM_VERSION)/nfpm
PYTHON_TOOLS := $(DEV_CACHE)/python/bin
SCRIPTS = .ci/run $(shell grep -rIl '^\#!.*sh$$' hack deploy)

# For example: make test PKGS=./integration TESTFLAGS='-v -run TestNames'
PKGS ?= ./...
TESTFLAGS ?=

# Each test binary runs as root on a throwaway host of its own. That host has no
# route out, so a go command run there has to make do with the module cache.
GOTEST = PATH="$$($(GO) env GOROOT)/bin:$$PATH" GOMODCACHE="$$($(GO) env GOMODCACHE)" $(GO) test -count=1
TESTHOST = $(GOTEST) -exec '"$(CURDIR)/hack/testhost"'

.PHONY: build image install dist test test-slow lint linter arm64 runc bench clean have-go test-deps

build: have-go
	@hack/deps build
	CGO_ENABLED=1 $(GO) build $(GOBUILD) $(STATIC) -o bin/aisb-runtime ./cmd/aisb-runtime

# The node agent's image, as an archive.
image: build
	CGO_ENABLED=1 $(GO) build $(GOBUILD) $(STATIC) -o bin/aisb-node ./cmd/aisb-node
	rm -rf bin/image && mkdir bin/image && cp LICENSE bin/aisb-node bin/aisb-runtime bin/image
	hack/licences "$(GO)" $(TAGS) bin/image/licences ./cmd/...
	$(GO) run $(GOBUILD) ./hack/image bin/aisb-node.tar "$(IMAGE)" bin/image /aisb-node
	rm -r bin/image

install: build
	@hack/install bin/aisb-runtime "$(DESTDIR)$(BINDIR)"

dist: build $(NFPM)
	@hack/dist "$(GO)" "$(NFPM)" $(TAGS)

$(NFPM): | have-go
	GOBIN="$(@D)" $(GO) install -trimpath github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

test: test-deps image
	@hack/engine-deps
	@hack/agent-deps
	$(GOTEST) -exec '"$(CURDIR)/hack/halves"' $(GOBUILD) -timeout 22m $(TESTFLAGS) $(PKGS)

test-slow: test-deps image arm64 runc $(NFPM)
	@hack/deps vm dist
	@hack/vm build
	@hack/debian-deps
	$(TESTHOST) $(SLOW) -timeout 60m -run '^TestGuest$$' $(TESTFLAGS) ./integration
	$(TESTHOST) $(SLOW) -timeout 120m -run TestSlow $(TESTFLAGS) ./integration ./internal/sandbox/etc
	@hack/deps clients
	@hack/agent-deps slow
	$(TESTHOST) $(SLOW) -timeout 30m -run 'TestOtherAgents|TestClient|TestSameAs' $(TESTFLAGS) ./integration
	@hack/oci-deps
	LAB_RUNC="$(RUNC)" LAB_RUNTIME_TOOLS="$(DEV_CACHE)/runtime-tools" \
		$(TESTHOST) $(SLOW) -timeout 30m -run TestValidation $(TESTFLAGS) ./integration
	@hack/engine-deps slow
	$(TESTHOST) $(SLOW) -timeout 60m -run 'TestCurrent|TestSlow' $(TESTFLAGS) ./integration/engines

# It shows that the code compiles and links. No test runs the result.
arm64: have-go
	@hack/deps build arm64
	@hack/arm64-deps
	GOARCH=arm64 CC=aarch64-linux-gnu-gcc CGO_ENABLED=1 PKG_CONFIG_SYSROOT_DIR="$(DEV_CACHE)/arm64" \
		PKG_CONFIG_LIBDIR="$(DEV_CACHE)/arm64/usr/lib/aarch64-linux-gnu/pkgconfig" \
		$(GO) build $(GOBUILD) $(STATIC) -o bin/arm64/ ./cmd/...

# The runc to compare with has our version of libcontainer, and is built as we are.
runc: have-go
	GOBIN="$(dir $(RUNC))" CGO_ENABLED=1 $(GO) install $(GOBUILD) $(STATIC) \
		"$$($(GO) list -m -f '{{.Path}}@{{.Version}}' github.com/opencontainers/runc)"

bench: test-deps runc
	@hack/deps bench
	@hack/bench-deps
	$(TESTHOST) $(GOBUILD) -run '^$$' -bench . -benchtime 1x -timeout 30m -v $(TESTFLAGS) ./integration
	$(TESTHOST) $(GOBUILD) -run '^$$' -bench . $(TESTFLAGS) ./pkg/netgate/rule ./pkg/netgate/intercept
	@hack/deps vm
	@hack/vm build
	$(TESTHOST) $(SLOW) -run '^$$' -bench BenchmarkGuest -benchtime 1x -timeout 30m -v $(TESTFLAGS) ./integration
	@hack/engine-deps bench
	$(TESTHOST) $(GOBUILD) -run '^$$' -bench . -benchtime 31x $(TESTFLAGS) ./integration/engines

lint: linter build
	@hack/deps build lint
	hack/secret-scan bin/aisb-runtime
	$(GO) vet $(SLOW) ./...
	GOFLAGS="$$($(GO) env GOFLAGS) -trimpath" $(LINTER) run --allow-parallel-runners
	shellcheck $(SCRIPTS)
	@hack/python-deps
	cd sdk/python && $(PYTHON_TOOLS)/ruff check -qn . && $(PYTHON_TOOLS)/ruff format -qn --check . && \
		$(PYTHON_TOOLS)/mypy --cache-dir $(DEV_CACHE)/mypy --python-version 3.10 src
	CGO_ENABLED=0 $(GO) build -trimpath ./pkg/...
	@! $(GO) list -deps -test ./pkg/... | grep -E "^$$($(GO) list -m)/(internal|cmd)" || \
		{ echo 'pkg/ must not import the packages above' >&2; exit 1; }
	@! $(GO) list -deps -tags $(TAGS) ./cmd/aisb-runtime | grep '^k8s.io/' || \
		{ echo 'only aisb-node may import the packages above' >&2; exit 1; }

linter: $(LINTER)

$(LINTER): | have-go
	GOBIN="$(@D)" $(GO) install -trimpath github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)

clean:
	rm -rf bin dist

test-deps: build
	@hack/deps test
	@$(GO) mod download
	@source=$$(mktemp -d) && trap 'rm -r "$$source"' EXIT && hack/released-source "$$source" && $(GO) -C "$$source" mod download
	@hack/testhost true # asks for sudo's password once, before tests run side by side

have-go:
	@test -n "$(GO)" || { echo 'go is not on PATH' >&2; \
		echo 'hint: run make without sudo (it asks when it must), or pass GO=/path/to/go' >&2; exit 1; }
