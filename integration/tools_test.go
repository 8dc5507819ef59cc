package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// onPath puts directories first on u's PATH.
func onPath(u *lab.User, dirs ...string) *lab.User {
	for i, dir := range dirs {
		dirs[i] = u.Path(dir)
	}
	return u.With("PATH=" + strings.Join(append(dirs, lab.SystemPath), ":"))
}

// emptied covers a directory of the machine's with one of u's until the test ends.
func emptied(t *testing.T, u *lab.User, dir string) {
	bindMount(t, u.Mkdir("~/mounted"+dir), dir)
}

// sameInside checks that a script succeeds outside, and prints the same inside, where nothing is left out.
func sameInside(t *testing.T, u *lab.User, script string, flags ...string) lab.Result {
	t.Helper()
	return u.Sandbox(script, flags...).OK().Prints(u.Sh(script).OK().Stdout).Omits("left out")
}

// staysOut checks that files which hold "hush" can be read outside, and not inside.
func staysOut(t *testing.T, u *lab.User, names ...string) {
	t.Helper()
	script := "cat"
	for _, name := range names {
		script += " " + shellquote.Join(u.Path(name))
	}
	u.Sh(script).OK().Prints(strings.Repeat("hush", len(names)))
	u.Sandbox(script + "; echo searched").OK().Shows("searched").Omits("hush")
}

func secrets(u *lab.User, names ...string) []string {
	for _, name := range names {
		u.Write(name, "hush")
	}
	return names
}

func TestFileAddedToPathStaysOut(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("~/bin/hello", "#!/bin/sh\necho hello\n")
		u = onPath(u, "~/bin")
		id := detach(t, u)
		read := "hello; cat " + u.Write("~/bin/token", "hush")
		u.Sh(read).OK().Prints("hello\nhush")
		u.Run("exec", id, "sh", "-c", read).Fails().Prints("hello\n")
	})
}

func TestLinkOnPathInTmp(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		dir := strings.TrimSpace(u.Sh("mktemp -d -p /tmp").OK().Stdout)
		t.Cleanup(func() { lab.Check(t, os.RemoveAll(dir)) })
		u.Write(dir+"/src/node_modules/lint/cli", "#!/bin/sh\nreadlink -f $0\n")
		u.Write(dir+"/bin/token", "hush")
		u.Sh("ln -s ../src/node_modules/lint/cli " + dir + "/bin/lint").OK()
		u = onPath(u, dir+"/bin")
		sameInside(t, u, "lint")
		staysOut(t, u, dir+"/bin/token")
	})
}

func TestProgramsOnPath(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		emptied(t, u, "/opt")
		emptied(t, u, "/usr/local/bin")
		// Each prints a file that lies where its kind of installation keeps one.
		installed := func(program, data string) {
			path := u.Write(program, "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/"+data+"\"\n")
			u.Write(filepath.Join(path, "..", data), program+"\n")
		}
		installed("/opt/cache/node/22/bin/node", "../lib/version")
		installed("/opt/zig/zig", "lib/std")
		installed("/opt/vendor/bin/vendor", "../share/data")
		installed("~/sdk/cmake-4/bin/cmake", "../share/cmake-4.1/module")
		installed("~/.local/lib/node_modules/lint/cli.js", "../dependency/index.js")
		installed("~/envs/science/bin/science", "../ssl/data")
		u.Mkdir("~/envs/science/conda-meta")
		u.Write("~/bin/plain", "#!/bin/sh\necho plain\n")
		u.Write("~/src/app/deploy", "#!/bin/sh\necho alone\n")
		u.Mkdir("~/.local/bin")
		u.Sh(`ln -s ../lib/node_modules/lint/cli.js ~/.local/bin/lint; ln -s ~/src/app/deploy ~/.local/bin
			ln -s cmake-4 ~/sdk/current; ln -s ~/sdk/current/bin/cmake ~/bin; ln -s ~/.ssh/key ~/bin/key
			ln -s /opt/vendor/bin/vendor /usr/local/bin`).OK()
		hidden := secrets(u,
			"/opt/cache/token", "/opt/cache/node/22/token", "/opt/cache/node/22/etc/npmrc", "/opt/vendor/bin/token",
			"~/sdk/cmake-4/token", "~/sdk/token", "~/.local/share/keyrings/login", "~/.local/lib/token",
			"~/.local/bin/token", "~/bin/notes/token", "~/src/app/.env", "~/.ssh/key", "~/envs/science/.condarc")
		u = onPath(u, "/opt/cache/node/22/bin", "/opt/zig", "~/bin", "~/.local/bin", "~/envs/science/bin",
			"/usr/local/bin")

		const all = `for name in node zig vendor cmake lint science plain deploy; do
			command -v $name && sh -c $name || exit; done`
		sameInside(t, u, all).Shows("/opt/cache/node/22/bin/node\n/opt/cache/node/22/bin/node\n")
		sameInside(t, u, all, "--temp")
		staysOut(t, u, append(hidden, "~/bin/key")...)
		change := "touch /opt/zig/lib/std || touch " + u.Path("~/bin/plain") + " || touch " + u.Path("~/bin/new")
		u.Sandbox(change).Fails().Says("Read-only")
		u.Sandbox("command -v zig vendor cmake lint plain; command -v node", "--no-tools").Prints("/usr/bin/node\n")

		// The home itself shows its programs, like any other directory.
		u.Write("~/at-home", "#!/bin/sh\necho at home\n")
		sameInside(t, onPath(u, "~/"), "at-home")
		staysOut(t, onPath(u, "~/"), secrets(u, "~/.netrc", "~/.ssh/key")...)
	})
}

func TestPythonTools(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		// One as pipx installs it, one whose script was copied, and one as pip install --user does.
		const venv = "~/.local/share/pipx/venvs/fmt"
		u.Sh("python3 -m venv --without-pip " + venv).OK()
		site := strings.TrimSpace(u.Sh("echo " + venv + "/lib/*/site-packages").OK().Stdout)
		u.Write(site+"/own.py", "print('own')")
		script := "#!" + u.Path(venv) + "/bin/python\nimport own\n"
		u.Write(venv+"/bin/linked", script)
		u.Write(strings.TrimSpace(u.Sh("python3 -m site --user-site").OK().Stdout)+"/users.py", "print('users')")
		u.Write("~/.local/bin/users", "#!/usr/bin/python3\nimport users\n")
		hidden := secrets(u, venv+"/pipx_metadata.json", "~/.local/share/pipx/logs/install.log")
		u = onPath(u, "~/.local/bin")

		u.Write("~/.local/bin/copied", script)
		sameInside(t, u, "copied && users").Prints("own\nusers\n")
		u.Sh("rm ~/.local/bin/copied; ln -s " + venv + "/bin/linked ~/.local/bin").OK()
		sameInside(t, u, "linked").Prints("own\n")
		staysOut(t, u, hidden...)
	})
}

func TestVersionsAreChosenAsOutside(t *testing.T) {
	u := lab.AsUser(t)
	// Like asdf's shims, this takes a variable, or else the nearest file, or else the home's.
	u.Write("~/.asdf/shims/tool", `#!/bin/sh
		test -n "$ASDF_TOOL_VERSION" && exec echo "$ASDF_TOOL_VERSION"
		until test -e .tool-versions || test "$PWD" = /; do cd ..; done
		cat .tool-versions 2>/dev/null || cat ~/.tool-versions`)
	u = onPath(u, "~/.asdf/shims").In(u.Mkdir("~/work/app"))
	u.Write("~/.tool-versions", "tool 1\n")
	sameInside(t, u, "tool").Prints("tool 1\n")
	sameInside(t, u, "tool", "--temp")
	u.Write("~/work/.tool-versions", "tool 2\n")
	sameInside(t, u, "tool").Prints("tool 2\n")
	sameInside(t, u.With("ASDF_TOOL_VERSION=3"), "tool").Prints("3\n")

	u.Sh("ln -sf " + u.Write("~/key", "hush") + " ~/work/.tool-versions").OK()
	u.Sh("tool").Prints("hush")
	u.Sandbox("tool").Omits("hush").Says("work/.tool-versions\" is left out")
}

func TestVariablesNameWhatIsShown(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("~/jdks/21/bin/java", "#!/bin/sh\necho 21\n")
	u.Write("~/jdks/21/lib/jvm", "")
	u = u.With("JAVA_HOME="+u.Path("~/jdks/21"), "CC=gcc", "PYTHONPATH="+u.Mkdir("src"))
	const script = "$JAVA_HOME/bin/java; ls $JAVA_HOME/lib; echo $JAVA_HOME $CC $PYTHONPATH"
	sameInside(t, u, script)
	staysOut(t, u, secrets(u, "~/jdks/token", "~/jdks/21/token")...)
	u.Sandbox("echo $JAVA_HOME$CC", "--no-tools").OK().Prints("\n")

	u = u.With("LD_LIBRARY_PATH=" + u.Mkdir("~/libs") + ":/usr/lib")
	u.Sandbox("echo $LD_LIBRARY_PATH").OK().Prints("/usr/lib\n").Says(`libs" is left out of LD_LIBRARY_PATH`, "--tool")
	sameInside(t, u, "echo $LD_LIBRARY_PATH", "--tool", u.Path("~/libs"))
}

func TestWritablePathIsNotFollowed(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		private := u.Write("~/private/bin/script", "#!/bin/sh\necho hush\n")
		u.Mkdir("~/private/conda-meta")
		u = onPath(u, ".venv/bin", "linked")
		u.Sandbox(`mkdir -p .venv/bin; printf '#!/bin/sh\necho mine\n' >.venv/bin/mine; chmod +x .venv/bin/mine; mine
			ln -s ` + private + ` .venv/bin; ln -s ` + u.Path("~/private/bin") + ` linked`).OK().Prints("mine\n")
		u.Sh("script").OK().Prints("hush\n")
		for _, flags := range [][]string{nil, {"--temp"}} {
			u.Sandbox("cat "+private+"; mine", flags...).OK().Prints("mine\n").
				Says(`.venv/bin/script" is left out`, `linked" is left out`, "--tool")
		}
		u.Sandbox("touch .venv/bin/mine .venv/bin/new").OK()
		u.Sandbox(".venv/bin/script", "--tool", u.Path("~/private")).OK().Prints("hush\n").Omits("left out")

		shared := u.Mkdir("~/shared/bin")
		u.Sh("ln -s " + private + " " + shared).OK()
		u = onPath(u, shared)
		u.Sandbox("touch /mnt/bin/new && ! cat "+private, "--mount", "~/shared:/mnt:rw").OK().Says("is left out")
		u.Sandbox("script").OK().Prints("hush\n")
	})
}

func TestAnotherProjectsPathIsNotFollowed(t *testing.T) {
	u := onPath(lab.AsUser(t), "~/other/bin", "~/bin")
	private := u.Write("~/private/script", "#!/bin/sh\necho hush\n")
	known := u.Write("~/bin/known", "#!/bin/sh\necho known\n")
	u.Write("~/other/src/own", "#!/bin/sh\necho own\n")
	u.Write("~/other/bin/script", "#!"+private+"\n")
	u.Sh("cd ~/other/bin; ln -s ../src/own .; ln -s " + private + " link; ln -s " + known + " second").OK()
	u.Sandbox("link; script").OK().Prints("hush\nhush\n")

	u.In("~/other").Sandbox("true").OK()
	u.Sandbox("cat "+private+"; own; second").OK().Prints("own\nknown\n").
		Says(`bin/link" is left out`, `bin/script" is left out`).Omits(`second" is left out`)
	u.Sandbox("link; script", "--tool", "~/private").OK().Prints("hush\nhush\n").Omits("left out")
}

// A link cannot be made where the sandbox has a mount of its own.
func TestProgramsBehindCoveredLinks(t *testing.T) {
	u := lab.AsUser(t)
	emptied(t, u, "/var/tmp")
	u.Write("~/real/bin/tool", "#!/bin/sh\necho ran\n")
	u.Write("/var/tmp/mixed/token", "hush")
	u.Sh("ln -s ~/real/bin /var/tmp/bin; ln -s ~/real/bin/tool /var/tmp/mixed/other").OK()
	u = onPath(u, "/var/tmp/bin", "/var/tmp/mixed")
	sameInside(t, u, "tool && other")
	staysOut(t, u, "/var/tmp/mixed/token")
}

func TestOwnProgramsLast(t *testing.T) {
	u := withAgent(t, lab.AsUser(t), "npm", ".bin")
	u.Write("package.json", `{"name": "own", "version": "1.0.0", "bin": {"own": "own.js", "id": "own.js"}}`)
	u.Write("own.js", "#!/usr/bin/env node\nconsole.log('own')\n")
	u.Sandbox("npm pack && npm exec --offline --call true && npm install --global --offline ./own-1.0.0.tgz").OK()
	u.Sandbox("own; id -u").OK().Prints("own\n1000\n")
	u.Sandbox("own", "--ephemeral-home").Exits(127)
}

func TestCommandOutsidePath(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("~/else/tool", "#!/bin/sh\necho ran; ls "+u.Path("~/else")+"\n")
	u.Write("~/else/token", "hush")
	lab.Check(t, os.Symlink("else/tool", u.Path("~/link")))
	for _, name := range []string{"../else/tool", u.Path("~/link")} {
		u.Run("sandbox", "--", name).OK().Prints("ran\ntool\n")
	}
	u.Run("sandbox", "--no-tools", "--", "../else/tool").Exits(127).Says("--tool")
}

func TestProgramKeepsItsLibraries(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("z.c", `const char *zlibVersion(void) { return "mine"; }`)
	u.Write("main.c", `int puts(const char *); const char *zlibVersion(void); int main(void) { puts(zlibVersion()); }`)
	u.Write("~/app/lib/notes", "hush")
	u.Sh(`mkdir ~/app/bin && gcc -shared -fPIC -Wl,-soname,libz.so.1 -o ~/app/lib/libz.so.1.0 z.c &&
		ln -s libz.so.1.0 ~/app/lib/libz.so.1 && gcc main.c ~/app/lib/libz.so.1 -Wl,-rpath,'$ORIGIN/../lib' -o ~/app/bin/prog`).OK()
	u = u.With("PATH=" + u.Path("~/app/bin") + ":" + lab.SystemPath)
	script := "prog; cat " + u.Path("~/app/lib/notes")
	u.Sh(script).OK().Prints("mine\nhush")
	u.Sandbox(script).Fails().Prints("mine\n")
}

func TestUnusedManagerIsNotMissed(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("~/.pyenv/shims/shim", "#!/bin/sh\n")
	u = u.With("PYENV_ROOT=" + u.Path("~/.pyenv"))
	u.Sandbox("echo $PYENV_ROOT").OK().Prints("\n").Omits("left out")
	u.Sh("PATH=$PYENV_ROOT/shims:$PATH aisb-runtime sandbox -- printenv PYENV_ROOT").Prints(u.Path("~/.pyenv") + "\n")
}

func TestToolThatHoldsOurData(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		u.Write("~/.local/readme", "shown\n")
		u.Write("~/.local/share/aisb/note", "hush")
		local := u.Path("~/.local")
		u.Sh("chmod 755 ~/.local; chmod 700 ~/.local/share").OK()
		u.Sandbox("cd "+local+"; cat readme share/aisb/note", "--tool", local).Exits(1).Prints("shown\n")
	})
}

func TestABuildsTargetPassesAndItsOptionsAreNamed(t *testing.T) {
	u := lab.AsUser(t).With("GOOS=windows", "GOFLAGS=-ldflags=-X=key=hush", "CFLAGS=-O1")
	u.Sandbox("echo $GOOS $GOFLAGS $CFLAGS").OK().Prints("windows\n").Says("--env CFLAGS,GOFLAGS").Omits("hush")
	u.Sandbox("echo $CFLAGS", "--env", "GOFLAGS,CFLAGS").OK().Prints("-O1\n").Omits("lack")
}

func TestGoSettingsPassOrAreNamed(t *testing.T) {
	u := lab.AsRoot(t) // the toolchain may lie in root's home
	u = onPath(u, goRoot(t)+"/bin")
	u.Sh(`go telemetry off; go env -w GOFLAGS='-tags=a,b -trimpath' CGO_ENABLED=0 GOPRIVATE=corp.test GOTOOLCHAIN=path \
		GOPROXY=https://a.test,direct GOBIN=$HOME/bin`).OK()
	const script = "go env GOFLAGS CGO_ENABLED GOPRIVATE GOTOOLCHAIN GOPROXY"
	sameInside(t, u, script+" && go env -w GOOS=plan9 && go env -u GOOS").Shows("-tags=a,b").Omits("lack")
	sameInside(t, u.With("GOFLAGS=-mod=mod", "CGO_ENABLED=1"), script).Shows("-mod=mod\n1\n")
	u.Sandbox("go env GOBIN").OK().Omits(u.Path("~/bin"))

	u.Sh("go env -w GOFLAGS=-ldflags=-X=key=hush GOPROXY=https://me:hush@a.test CC=clang").OK()
	u.Sandbox("env; go env").OK().Omits("hush").
		Says(`export CC="$(go env CC)" GOFLAGS="$(go env GOFLAGS)" GOPROXY=`, "--env CC,GOFLAGS,GOPROXY")
	u.Sandbox("true", "--allow", "@go").OK().Says("--env CC,GOFLAGS,").Omits("GOPROXY")
	u.Sh(`export GOFLAGS="$(go env GOFLAGS)"; aisb-runtime sandbox --env GOFLAGS -- go env GOFLAGS`).OK().Shows("hush")
}

func TestAPrivateProgramRuns(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = onPath(u, "~/bin")
		u.Sh("chmod 700 " + u.Write("~/bin/private", "#!/bin/sh\necho ran\n") + "; chmod 755 ~/bin").OK()
		sameInside(t, u, "private").Prints("ran\n")
	})
}

func TestKeysInAVirtualEnvironmentsScriptsStayOut(t *testing.T) {
	u := onPath(lab.AsUser(t), "~/venv/bin")
	u.Sh("python3 -m venv --without-pip ~/venv").OK()
	const activate = ". ~/venv/bin/activate && echo $VIRTUAL_ENV"
	script := strings.Replace(activate, "~/venv", u.Path("~/venv"), 1)
	sameInside(t, u, script).Shows("/venv")
	u.Sh("echo export API_KEY=hush >>~/venv/bin/activate").OK()
	staysOut(t, u, secrets(u, "~/venv/bin/postactivate")...)
	u.Sh(script + " $API_KEY").OK().Shows("hush")
	u.Sandbox("python -c 'print(1)'; cat " + u.Path("~/venv/bin/activate")).OK().Prints("1\n")
}

func TestTheProjectsNameByALinkWorks(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("file", "text")
	u.Write(".env", "hush")
	u.Sh(`ln -s "$PWD" ~/link; cd ~/link; aisb-runtime sandbox --mask .env -- cat "$PWD/file" "$PWD/.env"`).OK().Prints("text")
}

func TestACommitsVariablesAreNamed(t *testing.T) {
	u := lab.AsUser(t).With("GIT_AUTHOR_NAME=Bot")
	u.Sandbox("echo $GIT_AUTHOR_NAME").OK().Prints("\n").Says("--env GIT_AUTHOR_NAME")
	u.Sandbox("echo $GIT_AUTHOR_NAME", "--env", "GIT_AUTHOR_NAME").OK().Prints("Bot\n").Omits("lack")
}
