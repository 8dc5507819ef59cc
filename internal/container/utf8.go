package container

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
)

// libcontainer passes everything to its init, and stores it, with encoding/json,
// which would change what is not UTF-8 without a word. So that is refused. A
// sandbox's arguments and variables do not go this way, and can be any bytes.

func checkConfigUTF8(config *configs.Config) error {
	rest := *config
	rest.Seccomp = nil // it is most of the config, and its names have been checked
	if altered := bytejson.Altered(rest); len(altered) > 0 {
		return fmt.Errorf("%q is not UTF-8, which a container's paths and settings must be\n"+
			"hint: rename it", altered[0])
	}
	return nil
}

func checkProcessUTF8(p *specs.Process) error {
	const hint = `hint: have a shell inside make such bytes, as with "$(printf '\351')"`
	for i, arg := range p.Args {
		if !utf8.ValidString(arg) {
			return fmt.Errorf("argument %d is not UTF-8, which only a sandbox can take\n%s", i, hint)
		}
	}
	for _, entry := range p.Env {
		if !utf8.ValidString(entry) {
			name, _, _ := strings.Cut(entry, "=") // the value may be a secret
			return fmt.Errorf("the variable %q is not UTF-8, which only a sandbox can take\n%s", name, hint)
		}
	}
	if !utf8.ValidString(p.Cwd) {
		return fmt.Errorf("the working directory %q is not UTF-8\nhint: rename it, or have the command cd there", p.Cwd)
	}
	return nil
}
