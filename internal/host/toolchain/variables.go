package toolchain

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// homes choose a toolchain whatever PATH says, each with a program by which it is known.
var homes = [][2]string{{"JAVA_HOME", "bin/java"}, {"GOROOT", "bin/go"}}

// locations are the variables that hold paths which are only read. CARGO_HOME, GOPATH and the
// like are written to, so they keep their defaults in the sandbox's own home.
var locations = []string{
	"JAVA_HOME", "JDK_HOME", "M2_HOME", "MAVEN_HOME", "GRADLE_HOME", "GOROOT", "DOTNET_ROOT", "CUDA_HOME", "CUDA_PATH",
	"ANDROID_HOME", "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_EXE", "CONDA_PYTHON_EXE", "HOMEBREW_PREFIX",
	"PYENV_ROOT", "RBENV_ROOT", "NODENV_ROOT", "GOENV_ROOT", "NVM_DIR", "NVM_BIN", "VOLTA_HOME", "ASDF_DIR",
	"ASDF_DATA_DIR", "MISE_DATA_DIR", "RUSTUP_HOME", "LOCALE_ARCHIVE", "CC", "CXX",
	"LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "PYTHONPATH", "NODE_PATH",
	"PERL5LIB", "CLASSPATH",
}

// commands are the locations that name a program, which arguments may follow.
var commands = []string{"CC", "CXX"}

func (s *Search) addHomes() {
	for _, home := range homes {
		if dir := os.Getenv(home[0]); filepath.IsAbs(dir) {
			s.AddProgram(filepath.Join(dir, home[1]))
		}
	}
}

// Variables returns the caller's variables that name what is inside, and a warning for each path that is not.
// resolve returns the name by which a path of the host's is found inside, or "".
func Variables(named []string, resolve func(path string) string) (env, leftOut []string) {
	for _, name := range locations {
		value := os.Getenv(name)
		if value == "" || slices.Contains(named, name) {
			continue
		}
		paths, suffix := filepath.SplitList(value), ""
		if slices.Contains(commands, name) && !files.Exists(value) {
			program, _, _ := strings.Cut(value, " ")
			paths, suffix = []string{program}, value[len(program):]
		}
		var kept []string
		for _, path := range paths {
			dir := strings.TrimSuffix(path, "/*") // all the jars in it, on a CLASSPATH
			if !filepath.IsAbs(dir) {             // a program on PATH, or a place in the project
				kept = append(kept, path)
			} else if inside := resolve(filepath.Clean(dir)); inside != "" {
				kept = append(kept, inside+path[len(dir):])
			} else if files.Exists(dir) && !isManagers(name) {
				leftOut = append(leftOut, fmt.Sprintf("%q is left out of %s: the sandbox does not have it\n"+
					"hint: show it with --tool, or unset the variable", dir, name))
			}
		}
		if len(kept) > 0 {
			env = append(env, name+"="+strings.Join(kept, ":")+suffix)
		}
	}
	return env, leftOut
}

// isManagers reports whether a variable names a version manager's directory. That is shown if
// it is in use, and a profile often exports the variable for one that is not.
func isManagers(variable string) bool {
	return slices.ContainsFunc(managers, func(m manager) bool { return m.variable == variable })
}
