package main

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
)

// readingTime is how long a question is shown before it takes an answer.
// An earlier key was meant for the one before it.
const readingTime = 500 * time.Millisecond

// watchScreen is what gate watch shows: one question, then each sandbox.
type watchScreen struct {
	// gates has the oldest run first.
	gates []launch.GateUpdate
	// shown is the question that has been on the screen, whole, since a time.
	shown openQuestion
	since time.Time
	// outcome says what came of the last answer.
	outcome string
}

type openQuestion struct {
	run *store.Run
	netgate.Question
}

func (q openQuestion) target() string { return net.JoinHostPort(q.Host, strconv.Itoa(int(q.Port))) }

func (q openQuestion) is(other openQuestion) bool {
	return q.run == other.run && q.Is(other.Question) && q.Rule == other.Rule
}

func (s *watchScreen) update(u launch.GateUpdate) {
	s.gates = slices.DeleteFunc(s.gates, func(g launch.GateUpdate) bool { return g.Run.ID() == u.Run.ID() })
	if !u.Gone {
		s.gates = append(s.gates, u)
	}
	slices.SortFunc(s.gates, func(a, b launch.GateUpdate) int { return a.Run.Created.Compare(b.Run.Created) })
}

// questions returns the oldest first.
func (s *watchScreen) questions() (all []openQuestion) {
	for _, g := range s.gates {
		for _, q := range g.Questions {
			all = append(all, openQuestion{g.Run, q})
		}
	}
	slices.SortStableFunc(all, func(a, b openQuestion) int { return a.Expires.Compare(b.Expires) })
	return all
}

// answerable returns the question that a key pressed at some time is the answer to.
func (s *watchScreen) answerable(at time.Time) (q openQuestion, ok bool) {
	return s.shown, s.shown.run != nil && at.Sub(s.since) >= readingTime
}

// draw returns at most height lines of at most width characters, and notes which question they show.
func (s *watchScreen) draw(width, height int, now time.Time) []string {
	lines := s.drawQuestion(width, height, now)
	for line := range strings.Lines(s.outcome) {
		lines = append(lines, wrap(strings.TrimSuffix(line, "\n"), width)...)
	}
	lines = append(lines, strings.Repeat("-", width))
	if len(s.gates) == 0 {
		lines = append(lines, "No sandbox with a gate is running yet.")
	}
	// Each sandbox gets an equal share of what those before it have left.
	for i, g := range s.gates {
		room, rest := height-len(lines), len(s.gates)-i
		if room <= 1 && rest > 1 {
			lines = append(lines, fmt.Sprintf("and %d more sandboxes", rest))
			break
		}
		lines = append(lines, drawGate(g, width, max(room/rest, 1))...)
	}
	lines = lines[:min(len(lines), height)]
	for i, line := range lines {
		lines[i] = head(line, width)
	}
	return lines
}

func (s *watchScreen) drawQuestion(width, height int, now time.Time) []string {
	all := s.questions()
	if len(all) == 0 {
		s.shown = openQuestion{}
		return []string{"No connection is waiting. [q] quits."}
	}
	q := all[0]
	title := fmt.Sprintf("%s wants to connect (%ds left", tail(q.run.Name, width/3), max(q.Expires.Sub(now), 0)/time.Second)
	if q.Connections > 1 {
		title += fmt.Sprintf(", %d times", q.Connections)
	}
	if len(all) > 1 {
		title += fmt.Sprintf(", %d more to come", len(all)-1)
	}
	// A name is never shortened here, since any part of it may be the one that matters.
	lines := slices.Concat([]string{title + "):"}, wrap("  "+q.target(), width), wrap("  rule: "+q.Rule.String(), width))
	keys := "[o] once  [r] for this run  [p] for this project  [n] no"
	if !q.run.HasProject {
		keys = "[o] once  [r] for this run  [n] no"
	}
	if len(lines) >= height {
		s.shown = openQuestion{}
		return []string{"A question does not fit: enlarge the window."}
	}
	if !s.shown.is(q) {
		s.shown, s.since = q, now
	}
	if _, ok := s.answerable(now); !ok {
		keys = ""
	}
	return append(lines, keys)
}

// drawGate returns at most room lines. Hosts and refusals have half each, unless one needs less.
func drawGate(g launch.GateUpdate, width, room int) []string {
	const columns = "%-*s %11s %9s %9s"
	nameWidth := max(width-32, 8)
	title := tail(g.Run.Name, nameWidth)
	if rest := nameWidth - len(title) - 2; g.Run.Project != "" && rest > 3 {
		title += "  " + tail(g.Run.Project, rest)
	}
	lines := []string{fmt.Sprintf(columns, nameWidth, title, "CONNECTIONS", "SENT", "RECEIVED")}
	room--
	refusalRows := 0
	if g.Refused > 0 {
		refusalRows = min(1+len(g.Refusals), max(room/2, room-len(g.Hosts)))
	}
	hosts := slices.Clone(g.Hosts[:min(len(g.Hosts), room-refusalRows)])
	slices.SortFunc(hosts, func(a, b gatelog.Traffic) int { return cmp.Compare(a.Host, b.Host) })
	for _, h := range hosts {
		lines = append(lines, fmt.Sprintf(columns, nameWidth, "  "+tail(h.Host, nameWidth-2),
			strconv.Itoa(h.Connections), units.BytesSize(float64(h.Sent)), units.BytesSize(float64(h.Received))))
	}
	if refusalRows == 0 {
		return lines
	}
	lines = append(lines, fmt.Sprintf("  %d refused, most recently:", g.Refused))
	for _, r := range g.Refusals[:refusalRows-1] {
		// The subject gets most of the line, and the end of the reason is cut off.
		lines = append(lines, fmt.Sprintf("  %4dx %s: %s", r.Count, tail(r.Subject, width*2/3), r.Reason))
	}
	return lines
}

// escaped returns text as characters that cannot move the cursor.
func escaped(text string) []rune { return []rune(strings.ReplaceAll(printable(text), "\t", " ")) }

func head(text string, width int) string {
	chars := escaped(text)
	return string(chars[:min(len(chars), width)])
}

// tail keeps the end of a long text, which says whose a host is.
func tail(text string, width int) string {
	chars := escaped(text)
	if len(chars) <= width {
		return string(chars)
	}
	return "..." + string(chars[len(chars)-max(width-3, 0):])
}

func wrap(text string, width int) (lines []string) {
	for line := range slices.Chunk(escaped(text), width) {
		lines = append(lines, string(line))
	}
	return lines
}
