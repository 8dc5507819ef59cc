package seed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unicode"
)

// Codex skips a hook unless hooks.state has its digest, under a key made of its file and its position.

// hookPosition is where a hook stands in a file of settings.
type hookPosition struct {
	file, event string
	group, hook int
}

func (p hookPosition) key(dir string) string {
	return fmt.Sprintf("%s:%s:%d:%d", filepath.Join(dir, filepath.Base(p.file)), snakeCase(p.event), p.group, p.hook)
}

// carryTrust gives a hook as the container has it, at the index inside, the trust that the user gave the host's.
// Call it in the hooks' order. One that was not trusted stays so.
func (l *loader) carryTrust(at hookPosition, inside int, matcher any, original, adapted Object) error {
	isChanged := original.text("command") != adapted.text("command")
	for _, state := range l.hookStates {
		from, to := at.key(l.dir), at
		to.hook = inside
		entry := state.child(from)
		if entry == nil {
			continue
		}
		delete(state, from)
		if trusted := entry.text("trusted_hash"); trusted != "" && entry["enabled"] != false && isChanged {
			switch trusted {
			case hookDigest(at.event, matcher, original):
			case hookDigest(at.event, nil, original): // some events take no matcher
				matcher = nil
			default:
				return errors.New("it is not as it was when you had Codex trust it\n" +
					"hint: review it with /hooks in Codex on the host")
			}
			entry["trusted_hash"] = hookDigest(at.event, matcher, adapted)
		}
		state[to.key(filepath.Join(l.ContainerHome, l.Dir))] = map[string]any(entry)
	}
	return nil
}

// hookDigest is Codex's: that of compact JSON with sorted keys, in which the defaults are filled in.
func hookDigest(event string, matcher any, hook Object) string {
	normal := Object{"timeout": 600, "async": false}
	for _, key := range []string{"type", "command", "timeout", "async", "statusMessage", "additionalContextLimit"} {
		if hook[key] != nil {
			normal[key] = hook[key]
		}
	}
	identity := Object{"event_name": snakeCase(event), "hooks": []Object{normal}}
	if matcher != nil {
		identity["matcher"] = matcher
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, identity.encode()) // which is valid
	return "sha256:" + digest(compact.Bytes())
}

func snakeCase(name string) string {
	var b strings.Builder
	for i, r := range name {
		if i > 0 && unicode.IsUpper(r) {
			b.WriteByte('_')
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}
