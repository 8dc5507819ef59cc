package main

import (
	"fmt"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sirupsen/logrus"
)

// Our messages and libcontainer's both go through logrus, to standard error.

// plainFormat writes messages for a person.
type plainFormat struct{}

func (plainFormat) Format(e *logrus.Entry) (out []byte, _ error) {
	message := e.Message
	if err, ok := e.Data[logrus.ErrorKey]; ok {
		message = fmt.Sprintf("%s: %v", message, err)
	}
	if e.Level == logrus.WarnLevel {
		message = "warning: " + message
	}
	for line := range strings.Lines(message) {
		line = strings.TrimSuffix(line, "\n")
		if line != "" {
			out = fmt.Appendf(out, "aisb-runtime: %s\n", printable(line))
		}
	}
	return out, nil
}

// printable escapes what could drive a terminal. Paths and annotations in our
// messages may be a sandbox's or a tenant's work.
func printable(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, text[0])
		case r == '\t' || unicode.IsGraphic(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		}
		text = text[size:]
	}
	return b.String()
}

// stderrHook shows messages up to a level while the log goes to a file.
type stderrHook struct{ level logrus.Level }

func (h stderrHook) Levels() []logrus.Level { return logrus.AllLevels[:h.level+1] }

func (stderrHook) Fire(e *logrus.Entry) error {
	text, _ := plainFormat{}.Format(e) // it cannot fail
	_, err := os.Stderr.Write(text)
	return err
}

func setUpLog(verb, path, format string, debug bool) error {
	if debug {
		logrus.SetLevel(logrus.DebugLevel)
		logrus.SetReportCaller(true)
	}
	switch format {
	case "json":
		logrus.SetFormatter(&logrus.JSONFormatter{})
	case "text", "":
		if debug || path != "" {
			// runc's format. With colours it would not quote what could drive a terminal.
			logrus.SetFormatter(&logrus.TextFormatter{DisableColors: true})
		}
	default:
		return fmt.Errorf("--log-format %q is neither text nor json", format)
	}
	if path == "" {
		return nil
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("open the log: %w", err)
	}
	logrus.SetOutput(f)
	shown := logrus.InfoLevel
	if verb == "create" || verb == "exec" {
		shown = logrus.ErrorLevel // an engine gives us its container's standard error
	}
	logrus.AddHook(stderrHook{shown})
	return nil
}
