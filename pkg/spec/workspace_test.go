package spec_test

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func TestTempImpliesAThrowawayHome(t *testing.T) {
	for g, want := range map[given]string{
		{flags: "temp=true"}:                            "",
		{config: "home-volume='a'", flags: "temp=true"}: "",
		{flags: "home-volume=a temp=true"}:              "a",
		{config: "temp=true", flags: "home-volume=a"}:   "a",
		{config: "temp=true", flags: "temp=false"}:      "own",
	} {
		wantEqual(t, "home", g.must(t).Home("own"), want)
	}
}

func TestDiskInMemoryIsAddedToTheLimit(t *testing.T) {
	wantEqual(t, "memory", given{flags: "temp=true disk=1g memory=64m"}.must(t).Limits.Memory, spec.GiB+64*spec.MiB)
}

func TestImageIsAPathByItsSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"alpine:3": "alpine:3", "docker://a.test/b": "a.test/b", "/a/b": "file:/a/b", "oci:~/a:1": "file:/home/me/a:1",
		"/a.tar": "file:/a.tar",
	} {
		wantEqual(t, text, given{flags: "image=" + text}.must(t).Image, want)
	}
}

func TestMaskAtAnyDepth(t *testing.T) {
	for mask, paths := range map[string]map[string]bool{
		"**/.env":      {".env": true, "a/b/.env": true, "a/.env/x": true, "a/x.env": false, "a/.envrc": false},
		"a/**/*.pem":   {"a/k.pem": true, "a/b/c/k.pem": true, "k.pem": false, "b/a/k.pem": false},
		"**/a/**/b":    {"a/b": true, "x/a/y/z/b": true, "b/a": false},
		"odd [/**/key": {"odd [/x/key": true, "odd/x/key": false},
	} {
		for path, want := range paths {
			if spec.Masked([]string{mask}, path) != want {
				t.Errorf("%s and %s: want %v", mask, path, want)
			}
		}
	}
}

func TestMasked(t *testing.T) {
	masks := given{flags: "mask=./.env,keys/,*.pem"}.must(t).Masks
	for name, want := range map[string]bool{
		".env": true, "keys/a/b": true, "a.pem": true, ".envrc": false, "sub/.env": false, "keys2": false,
	} {
		wantEqual(t, name, spec.Masked(masks, name), want)
	}
}
