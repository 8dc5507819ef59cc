package main

import (
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
)

func printJSON(v any) error { return bytejson.Encode(os.Stdout, v, "  ") }

// printJSONLine prints v on one line.
func printJSONLine(v any) error { return bytejson.Encode(os.Stdout, v, "") }

// newTable returns a table on standard output, whose columns are separated by tabs.
func newTable(header string) *tabwriter.Writer {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, header)
	return table
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

// list makes an empty list [] in JSON, not null.
func list[T any](items []T) []T { return append([]T{}, items...) }

// labelledTable returns a table on standard output, and a way to add a row to it.
func labelledTable() (*tabwriter.Writer, func(label string, value any)) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	return table, func(label string, value any) { fmt.Fprintln(table, printable(fmt.Sprintf("%s\t%v", label, value))) }
}

func rows[T any](row func(string, any), label string, items []T) {
	for _, item := range items {
		row(label, item)
	}
}

// listLines puts some lines of a message under a heading.
func listLines(heading string, lines []string) string {
	const most = 20
	for _, line := range lines[:min(len(lines), most)] {
		heading += "\n  " + printable(line)
	}
	if len(lines) > most {
		heading += fmt.Sprintf("\n  and %d more", len(lines)-most)
	}
	return heading
}
