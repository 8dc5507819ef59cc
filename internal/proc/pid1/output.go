package pid1

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Output is a file of the caller's, which output.c gives to a command that can open it by its path.
// The zero value is none.
type Output struct {
	File *os.File
	Path string
	// MayAppend says that the command can do without seeking in it.
	MayAppend bool
}

// OwnOutputs returns our standard output and error, where those are files in dir.
func OwnOutputs(dir string, args []string) (outputs [2]Output) {
	for i, f := range []*os.File{os.Stdout, os.Stderr} {
		path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", f.Fd())) // or else it is in no directory
		if files.Within(path, dir) && files.IsRegular(path) {
			outputs[i] = Output{File: f, Path: path}
		}
	}
	// Nothing seeks in a file that also gets errors, and /dev/stdout is opened with an offset of its own.
	outputs[1].MayAppend = true
	outputs[0].MayAppend = outputs[0].Path == outputs[1].Path || slices.ContainsFunc(args, func(arg string) bool {
		return strings.Contains(arg, "/dev/stdout") || strings.Contains(arg, "/fd/1")
	})
	return outputs
}
