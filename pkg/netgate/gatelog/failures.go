package gatelog

import (
	"fmt"
	"io"
)

// Failures returns a line, safe for a terminal, for each of the first few
// allowed destinations that could never be reached. The client saw only a reset.
func Failures(r io.Reader) (lines []string, err error) {
	const most = 5
	type destination struct {
		host string
		port uint16
	}
	var failed []Entry
	reached := map[destination]bool{}
	for e, readErr := range Read(r) {
		err = readErr
		if err != nil || !e.Allowed() || e.Kind != Connect && e.Kind != HostPort && e.Kind != Publish {
			continue
		}
		to := destination{e.Host, e.Port}
		if _, seen := reached[to]; !seen && e.Error != "" {
			failed = append(failed, e)
		}
		reached[to] = reached[to] || e.Error == ""
	}
	for _, e := range failed {
		if !reached[destination{e.Host, e.Port}] && len(lines) < most {
			line := fmt.Sprintf("%s port %d is allowed, but was not reached: %s", e.Host, e.Port, e.Error)
			if e.Kind == Publish {
				line = fmt.Sprintf("port %d is published, but %s", e.Port, e.Error)
			}
			lines = append(lines, escape(line))
		}
	}
	return lines, err
}
