package seed

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/keyscan"
)

// Scans has, by a file's stamp, where a key stands in it, or "", and by a directory of packages what a search of it
// found. A caller that keeps those of one bridge for the next spares it the reading of unchanged files. No container
// may be able to write them.
type Scans map[string]string

func (b *Bridge) noteScan(key, outcome string) {
	if b.Scanned == nil {
		b.Scanned = Scans{}
	}
	b.Scanned[key] = outcome
}

// checkText fails for a file of the host's that has a key written in it.
func (l *loader) checkText(f File) error {
	place, known := l.Scans[f.Stamp]
	if !known {
		data, err := f.read()
		if err != nil {
			return err
		}
		place = placeOfKey(f.Name, data)
	}
	l.noteScan(f.Stamp, place)
	if place == "" {
		return nil
	}
	return errHasKey(place)
}

// checkAdapted is checkText for what the bridge has made of a file.
func (l *loader) checkAdapted(name string, text []byte) error {
	return l.checkText(File{Name: name, Suffix: string(text), Stamp: digest(text)})
}

func placeOfKey(name string, data []byte) string {
	m, found := keyscan.InFile(name, data)
	if !found {
		return ""
	}
	return fmt.Sprintf("line %d, by the rule %s", max(m.Line, 1), m.Rule)
}

func errHasKey(place string) error {
	return obstacle("has a key written in it (" + place + ")\n" +
		"hint: have it name a variable, or write " + keyscan.Waiver + " in that line if it is no key")
}

// omit leaves out a file that cannot be copied, and fails if that is a guard or a part of one.
func (l *loader) omit(f File, why error) error {
	why = fmt.Errorf("it %w", why)
	top, below, _ := strings.Cut(f.Name, "/")
	switch {
	case !f.Forced || isProse(f.Name):
	case slices.Contains(l.Extensions, top):
		if mentions(filepath.Join(l.dir, top, firstSegment(below)), l.GuardEvents...) ||
			strings.Contains(below, "/policies/") {
			return lostGuard(f.Source, why)
		}
	case !l.isHookScript(f.Name):
		return lostGuard(f.Source, why)
	}
	l.omitted[f.Source] = why
	l.leaveOut("%s, since %v", f.Source, why)
	return nil
}

func isProse(name string) bool {
	return slices.Contains([]string{".md", ".log", ".jsonl"}, filepath.Ext(name))
}

// checkOmitted fails for a script of the host's that was left out, or that leads to a file beside it which was.
func (l *loader) checkOmitted(script string) error {
	if len(l.omitted) == 0 || !strings.HasPrefix(script, l.dir+"/") {
		return nil
	}
	others := keys(l.omitted)
	for _, f := range l.Files {
		others = append(others, f.Source)
	}
	for needed := []string{script}; len(needed) > 0; needed = needed[1:] {
		from := needed[0]
		if why := l.omitted[from]; why != nil {
			return fmt.Errorf("%s is left out: %w", from, why)
		}
		text, _ := readHost(from) // a directory has none
		others = slices.DeleteFunc(others, func(path string) bool {
			stem := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) // as an import has it
			isNeeded := !isProse(path) && (strings.HasPrefix(path, from+"/") ||
				strings.HasPrefix(path, filepath.Dir(script)+"/") && strings.Contains(string(text), stem))
			if isNeeded {
				needed = append(needed, path)
			}
			return isNeeded
		})
	}
	return nil
}
