package git

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Git must not commit the empty file that covers a masked one. So a tracked file is marked in the
// index, and an untracked one is ignored. For what gets past both, such as git add -f or a new
// index, a filter gives git the content that is staged already, or fails.

// maskSettings are weaker than the user's. The filter passes on a file that is no cover, as in a clone.
var maskSettings = gitconfig.Settings{
	{Key: gitconfig.ExcludesFile, Value: ignoreFile},
	{Key: gitconfig.AttributesFile, Value: attributesFile},
	{Key: "filter.masked.clean", Value: `test -f %f && test ! -s %f && test ! -w %f || exec cat; ` +
		`git cat-file blob :0:%f 2>/dev/null || { echo >&2 "aisb-runtime: a masked file cannot be added"; ` +
		`echo >&2 "aisb-runtime: hint: leave it out, or have .gitignore ignore it"; false; }`},
	{Key: "filter.masked.smudge", Value: "cat"},
	{Key: "filter.masked.required", Value: "true"},
}

var (
	// asPattern makes of a path a pattern that both git and a mask take.
	asPattern = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?")
	inQuotes  = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

// AddMasked takes the host's paths that the masks hide. Git would not find all of them by the
// patterns: not the target of a link, a name such as [id], or a file of a nested repository.
func (p *Project) AddMasked(paths []string) {
	c := &p.Context
	var more []string
	for _, file := range paths {
		name, isInProject := strings.CutPrefix(file, c.Project+"/")
		if !isInProject {
			continue
		}
		if pattern := asPattern.Replace(name); pattern != name || !spec.Masked(c.Masks, name) {
			more = append(more, pattern)
		}
		for dir := filepath.Dir(file); dir != c.Project; dir = filepath.Dir(dir) {
			if files.Exists(dir + "/.git") {
				p.nestedMasks = append(p.nestedMasks, asPattern.Replace(file[len(dir)+1:]))
			}
		}
	}
	c.Masks = slices.Concat(c.Masks, more)
}

// maskLines returns what to add to the files that settings name, by their keys.
func (p *Project) maskLines() map[string]string {
	lines := map[string]string{}
	for _, mask := range p.Context.Masks {
		lines[gitconfig.ExcludesFile] += "\n/" + mask
	}
	for _, mask := range slices.Concat(p.Context.Masks, p.nestedMasks) {
		lines[gitconfig.AttributesFile] += "\n\"/" + inQuotes.Replace(mask) + `" filter=masked`
	}
	return lines
}
