package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func gateWatchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch [flags] [ID]",
		Short: "Show what your sandboxes reach, and be asked about what no rule decides",
		Long: "Show the hosts, bytes and refusals of your sandboxes, or of one container.\n\n" +
			"Meanwhile a connection that no rule decides waits up to a minute for one key:\n" +
			"o allows it once, r for this run, p for this project, and n denies it for this run.",
		Example: "  aisb-runtime gate watch\n  aisb-runtime gate watch --json 4f1c",
		Args:    arguments(0, 1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print each question as a line, for gate allow or gate deny to answer")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if !*asJSON && (!term.IsTerminal(unix.Stdin) || !term.IsTerminal(unix.Stdout)) {
			return errors.New("gate watch needs a terminal\nhint: for a program, use --json")
		}
		var only *store.Run
		if len(args) > 0 {
			if only, err = findRun(args); err != nil {
				return err
			}
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT)
		defer stop()
		updates, err := launch.WatchGates(ctx, only)
		if err != nil {
			return err
		}
		if *asJSON {
			context.AfterFunc(ctx, stop) // a second signal ends a write that nobody reads
			return printQuestions(updates)
		}
		return watchInTerminal(updates)
	}
	return cmd
}

// printQuestions prints each question once.
func printQuestions(updates <-chan launch.GateUpdate) error {
	type line struct {
		ID      string    `json:"id"`
		Project string    `json:"project,omitempty"`
		Host    string    `json:"host"`
		Port    uint16    `json:"port"`
		Rule    rule.Rule `json:"rule"`
		Expires time.Time `json:"expires"`
	}
	printed := map[string][]netgate.Question{}
	for u := range updates {
		earlier, known := printed[u.Run.ID()]
		if u.Gone {
			delete(printed, u.Run.ID())
			continue
		}
		if !known {
			logrus.Infof("watching %s", u.Run.Name)
		}
		printed[u.Run.ID()] = u.Questions
		for _, q := range u.Questions {
			if slices.ContainsFunc(earlier, q.Is) {
				continue
			}
			if err := printJSONLine(line{u.Run.Name, u.Run.Project, q.Host, q.Port, q.Rule, q.Expires}); err != nil {
				return err
			}
		}
	}
	return nil
}

const (
	// Entering takes the alternate screen, hides the cursor, and has the terminal cut long lines.
	enterScreen, leaveScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"

	redrawInterval = 100 * time.Millisecond
	ctrlC, ctrlD   = 3, 4
)

func watchInTerminal(updates <-chan launch.GateUpdate) error {
	modes, err := term.MakeRaw(unix.Stdin)
	if err != nil {
		return err
	}
	defer term.Restore(unix.Stdin, modes) //nolint:errcheck // the terminal may be gone
	fmt.Print(enterScreen)
	defer fmt.Print(leaveScreen)

	keys, redraw := readKeys(), time.Tick(redrawInterval)
	var s watchScreen
	var drawn string
	for {
		select {
		case u, open := <-updates:
			if !open {
				return nil
			}
			s.update(u)
		case key, open := <-keys:
			if !open || key.char == 'q' || key.char == ctrlC || key.char == ctrlD {
				return nil
			}
			if q, ok := s.answerable(key.at); ok {
				s.answer(q, key.char)
			}
		case now := <-redraw:
			width, height, _ := term.GetSize(unix.Stdout) // a terminal may not know its size
			width, height = cmp.Or(width, 80), cmp.Or(height, 24)
			// Each row is erased before it is written: afterwards, that would take the last column of a full one.
			rows := make([]string, height)
			copy(rows, s.draw(width, height, now))
			frame := "\x1b[H\x1b[2K" + strings.Join(rows, "\r\n\x1b[2K")
			// The size is part of the state, since a terminal that was resized has moved its text.
			if state := fmt.Sprint(width, height, frame); state != drawn {
				fmt.Print(frame)
				drawn = state
			}
		}
	}
}

type keyPress struct {
	char byte
	at   time.Time
}

// readKeys passes on single keys. What comes in one piece, as a paste or an arrow key does, answers nothing.
func readKeys() <-chan keyPress {
	keys := make(chan keyPress, 64)
	go func() {
		defer close(keys)
		buf := make([]byte, 64<<10)
		for n, err := os.Stdin.Read(buf); err == nil; n, err = os.Stdin.Read(buf) {
			if n == 1 {
				keys <- keyPress{buf[0], time.Now()}
			}
		}
	}()
	return keys
}

// answer acts on a key, and notes the outcome for the screen.
func (s *watchScreen) answer(q openQuestion, key byte) {
	var done string
	var err error
	switch key {
	case 'o':
		done, err = "allowed once: "+q.target(), launch.AllowOnce(q.run, q.Question)
	case 'r':
		done, err = "allowed for this run: "+q.Rule.String(), changeRules(q.run, allowing(q.Rule))
	case 'p':
		done, err = "allowed for this project: "+q.Rule.String(), allowForProject(q.run, q.Rule)
	case 'n':
		done, err = "denied for this run: "+q.Rule.String(), changeRules(q.run, denying(q.Rule))
	default:
		return
	}
	if err != nil {
		s.outcome = err.Error()
		return
	}
	s.outcome, s.shown = done, openQuestion{}
}

func allowForProject(run *store.Run, r rule.Rule) error {
	if !run.HasProject {
		return errNoProject(run)
	}
	rules := spec.RuleList{Items: []string{r.String()}, Allow: []rule.Rule{r}}
	if _, _, err := launch.SaveRules(run.Project, rules); err != nil {
		return err
	}
	return changeRules(run, allowing(r))
}

func changeRules(run *store.Run, change netgate.Change) error {
	c, err := loadRunning(run)
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = c.ChangeRules(change)
	return err
}
