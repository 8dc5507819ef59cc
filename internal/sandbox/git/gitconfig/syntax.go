// Package gitconfig reads and writes git's configuration, and decides which
// settings may go into a sandbox and which may come out.
package gitconfig

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// MaxSize bounds a configuration file.
const MaxSize = 4 << 20

// Setting is one line of a configuration. Key is as git prints it: in lower
// case, but for the subsection.
type Setting struct{ Key, Value string }

// Split returns the parts of the key.
func (s Setting) Split() (section, subsection, name string) {
	section, rest, _ := strings.Cut(s.Key, ".")
	last := strings.LastIndex(rest, ".")
	return section, rest[:max(last, 0)], rest[last+1:]
}

// Settings are in the order of their file.
type Settings []Setting

// All returns each value of a key.
func (c Settings) All(key string) (values []string) {
	for _, s := range c {
		if s.Key == key {
			values = append(values, s.Value)
		}
	}
	return values
}

// Get returns the value that counts for a key, or "".
func (c Settings) Get(key string) string {
	for _, s := range slices.Backward(c) {
		if s.Key == key {
			return s.Value
		}
	}
	return ""
}

// IsTrue reads a key as a boolean.
func (c Settings) IsTrue(key string) bool {
	return !slices.Contains([]string{"", "0", "false", "no", "off"}, strings.ToLower(c.Get(key)))
}

// Parse reads the syntax of git-config(1). It starts no git, because every start
// of a sandbox reads several files; a test holds it to git's own reading.
func Parse(text []byte) (Settings, error) {
	if len(text) > MaxSize {
		return nil, fmt.Errorf("it has more than %d bytes", MaxSize)
	}
	whole := strings.ReplaceAll(strings.TrimPrefix(string(text), "\ufeff"), "\r\n", "\n") + "\n"
	if strings.Contains(whole, "\x00") {
		return nil, errors.New("it has a NUL byte, as text saved in UTF-16 does")
	}
	var settings Settings
	p := parser{rest: whole, found: func(s Setting, _ string) { settings = append(settings, s) }}
	if !p.file() {
		read := whole[:len(whole)-len(p.rest)]
		return nil, fmt.Errorf("line %d is not in git's syntax", 1+strings.Count(strings.TrimSuffix(read, "\n"), "\n"))
	}
	return settings, nil
}

// Blank returns a text of the same length, with spaces in place of the settings that keep refuses.
// It fails on a text that Parse would refuse or has to convert.
func Blank(text []byte, keep func(Setting) bool) (blanked []byte, ok bool) {
	if bytes.ContainsAny(text, "\r\x00") {
		return nil, false
	}
	blanked = slices.Clone(text)
	p := parser{rest: string(text)}
	p.found = func(s Setting, source string) {
		if keep(s) {
			return
		}
		end := len(text) - len(p.rest)
		copy(blanked[end-len(source):], strings.Repeat(" ", len(strings.TrimSuffix(source, "\n"))))
	}
	return blanked, p.file()
}

const (
	letters  = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	keyChars = letters + "0123456789-"
	blanks   = " \t\r"
)

type parser struct {
	rest string
	// found is given each setting, and the text from its name to the end of its last line.
	found func(s Setting, source string)
}

// next reads the end of the text as the end of a line.
func (p *parser) next() byte {
	if p.rest == "" {
		return '\n'
	}
	c := p.rest[0]
	p.rest = p.rest[1:]
	return c
}

func (p *parser) take(chars string) (taken string) {
	rest := strings.TrimLeft(p.rest, chars)
	taken, p.rest = p.rest[:len(p.rest)-len(rest)], rest
	return taken
}

func (p *parser) skipLine() { _, p.rest, _ = strings.Cut(p.rest, "\n") }

func (p *parser) file() (ok bool) {
	var prefix string
	for p.take(blanks + "\n"); p.rest != ""; p.take(blanks + "\n") {
		switch c := p.rest[0]; {
		case c == '#' || c == ';':
			p.skipLine()
		case c == '[':
			if prefix, ok = p.header(); !ok {
				return false
			}
		case strings.IndexByte(letters, c) < 0:
			p.next()
			return false
		default:
			start := p.rest
			s := Setting{Key: prefix + strings.ToLower(p.take(keyChars))}
			if s.Value, ok = p.assignment(); !ok {
				return false
			}
			if prefix != "" { // git ignores a name outside any section
				p.found(s, start[:len(start)-len(p.rest)])
			}
		}
	}
	return true
}

// header returns what the keys of a section start with.
func (p *parser) header() (prefix string, ok bool) {
	p.next()
	section := strings.ToLower(p.take(keyChars + "."))
	if p.take(blanks) == "" {
		return section + ".", p.next() == ']' && section != ""
	}
	if p.next() != '"' {
		return "", false
	}
	var subsection []byte
	for c := p.next(); c != '"'; c = p.next() {
		if c == '\\' {
			c = p.next()
		}
		if c == '\n' {
			return "", false
		}
		subsection = append(subsection, c)
	}
	return section + "." + string(subsection) + ".", p.next() == ']'
}

func (p *parser) assignment() (value string, ok bool) {
	p.take(" \t")
	switch p.next() {
	case '\n':
		return "true", true
	case '=':
		return p.value()
	}
	return "", false
}

func (p *parser) value() (string, bool) {
	var value, gap []byte
	for quoted := false; ; {
		c := p.next()
		switch {
		case c == '\n':
			return string(value), !quoted
		case !quoted && (c == '#' || c == ';'):
			p.skipLine()
			return string(value), true
		case !quoted && strings.IndexByte(blanks, c) >= 0:
			if len(value) > 0 {
				gap = append(gap, c)
			}
			continue
		}
		value, gap = append(value, gap...), nil
		switch c {
		case '"':
			quoted = !quoted
		case '\\':
			i := strings.IndexByte("\ntbn\\\"", p.next())
			if i < 0 {
				return "", false
			}
			value = append(value, []string{"", "\t", "\b", "\n", `\`, `"`}[i]...)
		default:
			value = append(value, c)
		}
	}
}

// Format writes settings as git would.
func (c Settings) Format() (text []byte) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	var open string
	for _, s := range c {
		section, subsection, name := s.Split()
		header := "[" + section + "]\n"
		if strings.Count(s.Key, ".") > 1 {
			header = "[" + section + ` "` + escape(subsection) + "\"]\n"
		}
		if header != open {
			text, open = append(text, header...), header
		}
		value := escape(s.Value)
		if strings.ContainsAny(value, "#;\t\r") || strings.TrimSpace(value) != value {
			value = `"` + value + `"`
		}
		text = fmt.Appendf(text, "\t%s = %s\n", name, value)
	}
	return text
}
