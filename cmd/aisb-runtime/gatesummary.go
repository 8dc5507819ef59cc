package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/docker/go-units"
	"github.com/sirupsen/logrus"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
)

// printSummary prints a log's table of hosts, or else the policy that it suggests.
func printSummary(log io.Reader, suggest, asJSON bool) error {
	s, err := gatelog.Summarize(log)
	if s.Full {
		logrus.Warn("the log is full, so this covers only the start of the run")
	}
	switch {
	case err != nil:
		return err
	case suggest && asJSON:
		return printJSON(s.Needs)
	case suggest:
		_, err = fmt.Print(suggestion(s.Needs))
		return err
	case asJSON:
		return printJSON(s.Hosts)
	}
	table := newTable("HOST\tCONNECTIONS\tREFUSED\tSENT\tRECEIVED")
	for _, t := range s.Hosts {
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\t%s\n",
			t.Host, t.Connections, t.Refused, units.BytesSize(float64(t.Sent)), units.BytesSize(float64(t.Received)))
	}
	return table.Flush()
}

// suggestion writes needs as a policy file.
func suggestion(n gatelog.Needs) string {
	if len(n.Allow)+len(n.HostPorts) == 0 {
		return "net = \"deny\"\n"
	}
	return tomlList("allow", "%q", n.Allow) + tomlList("host-port", "%d", n.HostPorts)
}

func tomlList[T comparable](key, verb string, needs []gatelog.Need[T]) string {
	if len(needs) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString(key + " = [\n")
	for _, need := range needs {
		fmt.Fprintf(&text, "  "+verb+",", need.Value)
		if need.Refused {
			text.WriteString(" # refused in this run: check it")
		}
		text.WriteString("\n")
	}
	return text.String() + "]\n"
}
