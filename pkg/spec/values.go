package spec

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/docker/go-units"
)

// Size is a number of bytes.
type Size int64

// Sizes are binary, as in Docker.
const (
	KiB Size = 1 << 10
	MiB Size = 1 << 20
	GiB Size = 1 << 30
)

// String writes the size exactly, in a form that [ParseSize] reads.
func (s Size) String() string {
	for i, unit := range []Size{GiB, MiB, KiB} {
		if s != 0 && s%unit == 0 {
			return fmt.Sprintf("%d%c", s/unit, "gmk"[i])
		}
	}
	return strconv.FormatInt(int64(s), 10)
}

// ParseSize reads a size such as 64m, 64MB or 64MiB, which all agree.
func ParseSize(s string) (Size, error) {
	n, err := units.RAMInBytes(s)
	if err != nil || n <= 0 || n > 1<<60 {
		return 0, fmt.Errorf("%q is not a size\nhint: write a positive size, such as 512m or 2g", s)
	}
	return Size(n), nil
}

func sizeOfAtLeast(least Size) func(string) (Size, error) {
	return func(s string) (Size, error) {
		n, err := ParseSize(s)
		if err == nil && n < least {
			return 0, fmt.Errorf("%s is too small to run anything\n"+
				"hint: the least is %s, and a bare number counts bytes", s, least)
		}
		return n, err
	}
}

// Duration is a time that is written as seconds in JSON.
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalJSON writes the duration in seconds.
func (d Duration) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, time.Duration(d).Seconds(), 'f', -1, 64), nil
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (d *Duration) UnmarshalJSON(data []byte) error {
	seconds, err := strconv.ParseFloat(string(data), 64)
	*d = Duration(math.Round(seconds * float64(time.Second)))
	return err
}

// ParseDuration reads a positive length of time. A bare number is seconds.
func ParseDuration(s string) (Duration, error) {
	d, err := time.ParseDuration(s)
	if _, bare := strconv.ParseFloat(s, 64); bare == nil {
		d, err = time.ParseDuration(s + "s")
	}
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is not a length of time\n"+
			"hint: write a positive one, such as 90 (seconds), 10m or 1h30m", s)
	}
	return Duration(d), nil
}

func parseCPUs(s string) (float64, error) {
	// The kernel's shortest quota is a hundredth of our period.
	if n, err := strconv.ParseFloat(s, 64); err == nil && n >= 0.01 && n <= 1<<16 {
		return n, nil
	}
	return 0, fmt.Errorf("%q is not a number of CPUs\nhint: write 0.01 or more, such as 0.5 or 2", s)
}

func parsePids(s string) (int64, error) {
	// The limit counts threads, and setting a container up takes several.
	const least, most = 16, 1 << 22
	if n, err := strconv.ParseInt(s, 10, 64); err == nil && n >= least && n <= most {
		return n, nil
	}
	return 0, fmt.Errorf("%q is not a usable number of processes\n"+
		"hint: write a whole number from %d to %d", s, least, most)
}

func parsePort(s string) (uint16, error) {
	if n, err := strconv.ParseUint(s, 10, 16); err == nil && n > 0 {
		return uint16(n), nil
	}
	return 0, fmt.Errorf("%q is not a port\nhint: write a number from 1 to 65535", s)
}

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "1", "yes", "on":
		return true, nil
	case "false", "0", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", s)
}

func parseChoice[T ~string](s string, choices ...T) (T, error) {
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
		if strings.EqualFold(s, names[i]) {
			return choice, nil
		}
	}
	near, _ := Nearest(s, names)
	return "", fmt.Errorf("unknown value %q\n"+
		"hint: did you mean %q? The choices are %s", s, near, strings.Join(names, ", "))
}

// parseEnvName never repeats what may be a value in its errors.
func parseEnvName(s string) (string, error) {
	name, _, hasValue := strings.Cut(s, "=")
	odd := func(r rune) bool { return r != '_' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z') }
	switch {
	case name == "" || strings.ContainsFunc(name, odd):
		return "", errors.New("not the name of a variable\nhint: give the name alone, in letters, digits and _")
	case hasValue:
		return "", fmt.Errorf("%[1]s is given a value, where other users and logs could read it\n"+
			"hint: export %[1]s, then pass --env %[1]s", name)
	}
	return name, nil
}

// parseMount reads SRC[:DST][:rw]. abs makes a host path absolute.
func parseMount(s string, abs func(string) string) (Mount, error) {
	var m Mount
	parts := strings.Split(s, ":")
	if last := parts[len(parts)-1]; len(parts) > 1 && (last == "rw" || last == "ro") {
		m.Writable, parts = last == "rw", parts[:len(parts)-1]
	}
	if parts[0] == "" || len(parts) > 2 || len(parts) == 2 && !filepath.IsAbs(parts[1]) {
		return m, fmt.Errorf("%q is not a mount\n"+
			"hint: write SRC, SRC:DST, SRC:rw or SRC:DST:rw, with DST an absolute path; the home inside is %s", s, SandboxHome)
	}
	m.Source = abs(parts[0])
	m.Destination = m.Source
	if len(parts) == 2 {
		m.Destination = filepath.Clean(parts[1])
	}
	return m, nil
}

// Nearest returns the candidate most like word, and whether word is close
// enough to be a misspelling of it.
func Nearest(word string, candidates []string) (nearest string, likely bool) {
	word = strings.ToLower(word[:min(len(word), 64)])
	best := math.MaxInt
	for _, candidate := range candidates {
		d := levenshtein.ComputeDistance(word, candidate)
		if len(word) > 2 && (strings.HasPrefix(candidate, word) || strings.HasPrefix(word, candidate)) {
			d = min(d, 2)
		}
		if d == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(word))), slices.Sorted(slices.Values([]byte(candidate)))) {
			d = 1 // two letters were swapped
		}
		if d < best {
			nearest, best = candidate, d
		}
	}
	return nearest, best <= 2 && best < len(word)-1
}
