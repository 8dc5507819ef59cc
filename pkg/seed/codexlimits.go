package seed

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Limits are what Codex's own sandbox would enforce. That cannot start in a container, which must do so in its place.
type Limits struct {
	ReadOnly bool
	// Hidden are patterns of absolute paths that may not be read, and Kept those that may only be read.
	Hidden, Kept []string
}

// CodexLimits returns the limits of the settings in dir, under a profile or else "", for a run in cwd.
// Those in the project count too, trusted or not, but only to add limits: a sandbox can write them.
func CodexLimits(home, dir, profile, project, cwd string) (Limits, error) {
	settings, err := codexSettings(dir, profile)
	if err != nil {
		return Limits{}, err
	}
	var limits Limits
	limits.add(settings, home, cwd)
	for _, in := range slices.Compact([]string{project, cwd}) {
		if in == "" {
			continue
		}
		own, err := readSettings(filepath.Join(in, ".codex", codexConfig), false)
		if err != nil {
			return Limits{}, err
		}
		if len(own) > 0 {
			limits.add(overlay(settings, own), home, cwd)
		}
	}
	slices.Sort(limits.Hidden)
	limits.Hidden = slices.Compact(limits.Hidden)
	return limits, nil
}

func (l *Limits) add(settings Object, home, cwd string) {
	rules, base := codexPermissions(settings, home, cwd)
	for _, path := range keys(rules) {
		switch access := rules.text(path); {
		case access == "deny" || access == "none":
			l.Hidden = append(l.Hidden, path)
		case access == "read" && strings.HasPrefix(path, cwd+"/"):
			l.Kept = append(l.Kept, path)
		}
	}
	if mode := settings.text("sandbox_mode"); mode != "" {
		l.ReadOnly = l.ReadOnly || mode == "read-only"
	} else if settings.text("default_permissions") != "" {
		inherited := map[string]string{":workspace": "write", ":danger-full-access": "write"}[base]
		l.ReadOnly = l.ReadOnly || cmp.Or(rules.text(cwd), inherited) != "write"
	}
}

// codexPermissions returns the access to each path under the chosen permissions, and the built-in ones that they extend.
func codexPermissions(settings Object, home, cwd string) (rules Object, base string) {
	rules, base = Object{}, settings.text("default_permissions")
	add := func(path string, access any) {
		if rules[path] == nil { // one that extends comes first
			rules[path] = access
		}
	}
	for range len(settings.child("permissions")) { // they may extend each other in a circle
		chosen := settings.child("permissions").child(base)
		if chosen == nil {
			break
		}
		entries := chosen.child("filesystem")
		for _, key := range keys(entries) {
			root := key
			if rest, ok := strings.CutPrefix(key, "~/"); ok {
				root = filepath.Join(home, rest)
			} else if key == ":workspace_roots" || key == ":project_roots" {
				root = cwd
			}
			if !filepath.IsAbs(root) { // such as :tmpdir, which is the container's own
				continue
			}
			if access := entries.text(key); access != "" {
				add(filepath.Clean(root), access)
			}
			for below, access := range entries.child(key) {
				add(filepath.Join(root, below), access)
			}
		}
		base = chosen.text("extends")
	}
	return rules, base
}

// Unenforced is the error for a limit on a path that a container would be without.
func Unenforced(path, hint string) error {
	return fmt.Errorf("the permissions of Codex guard %s, and the sandbox cannot\nhint: %s; or "+declineHint, path, hint)
}
