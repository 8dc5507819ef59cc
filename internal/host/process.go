package host

import (
	"fmt"
	"os"
	"strings"
)

// Process is the start of a process's line in /proc/PID/stat.
type Process struct {
	Name, State     string
	Parent, Session int
	Flags           uint64
}

// ProcessOf returns the zero Process for one that is gone.
func ProcessOf(pid int) Process {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // no text fails the scan
	text := string(stat)
	end := strings.LastIndexByte(text, ')') // the name may have any byte in it
	var p Process
	var skipped int
	_, err := fmt.Sscan(text[end+1:], &p.State, &p.Parent, &skipped, &p.Session, &skipped, &skipped, &p.Flags)
	if err != nil || end < 0 {
		return Process{}
	}
	p.Name = text[strings.IndexByte(text, '(')+1 : end]
	return p
}
