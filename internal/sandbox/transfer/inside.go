package transfer

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Verb is the first argument of this binary as the sandbox's side of a copy.
const Verb = "transfer"

// The arguments that follow it are a direction, a scope, the path, and for a copy in, the source's path.
const (
	directionIn, directionOut = "in", "out"
	scopeWorkspace, scopeAny  = "workspace", "any"
)

// maxAnswer bounds the list of what a copy into a sandbox left out.
const maxAnswer = 16 << 20

// Inside is a path that a process in the sandbox resolves, with no more rights than its user has.
type Inside struct {
	Path string
	// AnyPath lets it lead out of the workspace.
	AnyPath bool
	// Run runs this binary in the sandbox.
	Run func(args []string, stdin io.Reader, stdout io.Writer) error
}

// Given implements [End].
func (in Inside) Given() string { return in.Path }

// Close implements [End].
func (Inside) Close() error { return nil }

func (in Inside) args(direction string) []string {
	if in.AnyPath {
		return []string{Verb, direction, scopeAny, in.Path}
	}
	return []string{Verb, direction, scopeWorkspace, in.Path}
}

// Pack implements [End].
func (in Inside) Pack(w io.Writer) error { return in.Run(in.args(directionOut), &bytes.Buffer{}, w) }

// Unpack implements [End].
func (in Inside) Unpack(r io.Reader, source string, _ bool) (omitted []safefs.Omission, err error) {
	var answer boundedBuffer
	if err := in.Run(append(in.args(directionIn), source), r, &answer); err != nil {
		return nil, err
	}
	err = json.Unmarshal(answer, &omitted)
	return omitted, err
}

type boundedBuffer []byte

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(*b)+len(p) > maxAnswer {
		return 0, errors.New("the sandbox's answer is too long")
	}
	*b = append(*b, p...)
	return len(p), nil
}

// Serve is the sandbox's side of [Inside]. It starts in the workspace.
func Serve(args []string) error {
	if len(args) < 3 {
		return errors.New("this command is for the runtime's own use")
	}
	end, err := openHere(args[1], args[2], args[0] == directionIn)
	if err != nil {
		return err
	}
	defer end.Close()
	if args[0] == directionOut {
		return end.Pack(os.Stdout)
	}
	omitted, err := end.Unpack(os.Stdin, args[len(args)-1], false)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(omitted)
}

func openHere(scope, path string, writes bool) (End, error) {
	if scope != scopeAny {
		root, err := os.OpenRoot(".")
		return In(root, path, spec.User{UID: uint32(os.Geteuid())}), err
	}
	if writes { // as in the workspace
		if err := os.MkdirAll(filepath.Dir(filepath.Clean(path)), 0o755); err != nil {
			return nil, err
		}
	}
	return At(path)
}
