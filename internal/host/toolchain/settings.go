package toolchain

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// targets say what a build is for or where its modules come from, in words that are no secret.
var targets = []string{
	"GOOS", "GOARCH", "GO386", "GOAMD64", "GOARM", "GOARM64", "GOMIPS", "GOMIPS64", "GOPPC64", "GORISCV64", "GOWASM",
	"GOEXPERIMENT", "GOFIPS140", "GOTOOLCHAIN", "GO111MODULE", "GO_EXTLINK_ENABLED", "CGO_ENABLED",
	"GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE", "GOVCS", "CARGO_BUILD_TARGET", "NODE_ENV",
	"SOURCE_DATE_EPOCH", "PYTHONHASHSEED", "RUST_BACKTRACE",
}

// options change a build too, but can hold anything, such as a key for the linker to embed. See [isPlain].
var options = []string{
	"GOFLAGS", "GOPROXY", "GOSUMDB", "GOWORK", "RUSTFLAGS", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "NODE_OPTIONS",
	"CGO_CFLAGS", "CGO_CXXFLAGS", "CGO_CPPFLAGS", "CGO_LDFLAGS",
}

// ofCommits would be missed without a sign, and describe no toolchain.
var ofCommits = []string{
	"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL",
	"GIT_COMMITTER_DATE",
}

// CommitVariables returns a warning if the caller has some that the sandbox does not get.
func CommitVariables(named []string) []string {
	lost := slices.DeleteFunc(slices.Clone(ofCommits), func(name string) bool {
		return os.Getenv(name) == "" || slices.Contains(named, name)
	})
	if len(lost) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("commits in the sandbox lack %s\nhint: add --env %s, or the key env to your configuration",
		strings.Join(lost, ", "), strings.Join(lost, ","))}
}

// goHostOnly are the settings of Go for places to write and for credentials. A sandbox has its own.
var goHostOnly = []string{"GOPATH", "GOBIN", "GOCACHE", "GOCACHEPROG", "GOMODCACHE", "GOTMPDIR", "GOAUTH"}

var plainGoFlags = []string{
	"a", "asan", "buildmode", "buildvcs", "count", "cover", "covermode", "failfast", "mod", "modcacherw", "msan", "p",
	"parallel", "race", "short", "shuffle", "tags", "timeout", "trimpath", "v", "vet", "x",
}

// BuildVariables returns the caller's settings for builds, and warnings for those that do not pass.
// The sandbox gets the named variables from the caller's environment, and those of presets from them.
func BuildVariables(home string, named, ofPresets []string) (env, leftOut []string) {
	settings := readGoEnv(home)
	for _, name := range slices.Concat(targets, options, slices.Collect(maps.Keys(settings))) {
		if value := os.Getenv(name); value != "" {
			settings[name] = value
		}
	}
	var lost, exports []string
	if !slices.Contains(named, "MAKEFLAGS") {
		switches, hasMore := makeSwitches(os.Getenv("MAKEFLAGS"))
		if switches != "" {
			env = append(env, "MAKEFLAGS="+switches)
		}
		if hasMore {
			lost = append(lost, "MAKEFLAGS")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		exported := os.Getenv(name) != ""
		switch {
		case slices.Contains(targets, name) || isPlain(name, settings[name]):
			env = append(env, name+"="+settings[name])
		case slices.Contains(ofPresets, name):
		case !exported:
			lost, exports = append(lost, name), append(exports, fmt.Sprintf(`%s="$(go env %[1]s)"`, name))
		case !slices.Contains(named, name) && !slices.Contains(locations, name):
			lost = append(lost, name)
		}
	}
	if len(lost) == 0 {
		return env, nil
	}
	hint := "add --env " + strings.Join(lost, ",") + ", or the key env to your configuration"
	if len(exports) > 0 {
		hint = "export " + strings.Join(exports, " ") + ", and " + hint
	}
	return env, []string{fmt.Sprintf("builds in the sandbox lack %s, which may hold a secret or a path of the host's\n"+
		"hint: %s", strings.Join(lost, ", "), hint)}
}

// isPlain reports whether an option has a value of a form that leaves no room for a secret.
func isPlain(name, value string) bool {
	switch name {
	case "GOFLAGS":
		return !slices.ContainsFunc(strings.Fields(value), func(flag string) bool {
			flag, _, _ = strings.Cut(strings.TrimLeft(flag, "-"), "=")
			return !slices.Contains(plainGoFlags, flag)
		})
	case "GOPROXY", "GOSUMDB": // some registries take a token in the path
		return regexp.MustCompile(`^((https?://)?[\w.:-]+/?([,| ]|$))+$`).MatchString(value)
	case "GOWORK":
		return value == "off" || value == "auto"
	}
	return false
}

// makeSwitches returns the part of MAKEFLAGS that holds no text of the user's, and reports whether it sets variables.
// Without its n, a make in the recipe of make -n would really run. The job server's descriptors do not pass.
func makeSwitches(flags string) (switches string, hasMore bool) {
	var kept []string
	for i, word := range strings.Fields(flags) {
		isLetters := i == 0 && strings.Trim(word, "BLRdeiknpqrstw") == ""
		isJobs := strings.HasPrefix(word, "-j") && strings.Trim(word[2:], "0123456789") == ""
		switch {
		case strings.HasPrefix(word, "--jobserver"), isJobs && strings.Contains(flags, "--jobserver"):
		case strings.Contains(word, "=") && !strings.HasPrefix(word, "-"):
			return strings.Join(kept, " "), true
		case isLetters, isJobs, word == "--no-print-directory", word == "-n", word == "-k", word == "-s":
			kept = append(kept, word)
		}
	}
	return strings.Join(kept, " "), false
}

// readGoEnv returns what go env -w has set. It reads the file, as go itself takes longer than a start.
func readGoEnv(home string) map[string]string {
	config := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	file := cmp.Or(os.Getenv("GOENV"), filepath.Join(config, "go/env"))
	settings := map[string]string{}
	if file == "off" {
		return settings
	}
	for line := range strings.Lines(readText(file)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		isName := name != "" && strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
		if isName && value != "" && !strings.Contains(value, "\x00") && !slices.Contains(goHostOnly, name) {
			settings[name] = value
		}
	}
	return settings
}
