package integration

import (
	"regexp"
	"testing"

	"github.com/kballard/go-shellquote"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// needsCheckout checks that a program runs outside, and inside only with the flag that the run names for a directory.
func needsCheckout(t *testing.T, u *lab.User, program, dir string) {
	t.Helper()
	u.Sh(program).OK().Prints("ran\n")
	staysOut(t, u, secrets(u, dir+"/notes")...)
	u.Sandbox("true").OK().Omits("left out")
	u.Write("indirect", "#!/bin/sh\n"+program+"\n")
	warning := u.Path(dir) + `" is left out, and has files of "` + program + `"`
	u.Sandbox("./indirect").Fails().Says(warning)
	u.Sandbox("false").Fails().Omits("left out")
	u.Sandbox(program + " || true").OK().Says(warning)
	u.Run("inspect").OK().Says(warning)
	said := u.Run("sandbox", "--", program).Fails().Says(warning).Stderr
	hints := regexp.MustCompile(`that directory, add (.*)`).FindAllStringSubmatch(said, -1)
	if len(hints) != 1 {
		t.Fatalf("want one hint in %s", said)
	}
	flags, err := shellquote.Split(hints[0][1])
	lab.Check(t, err)
	u.Sandbox(program+"; false", flags...).Exits(1).Prints("ran\n").Omits("left out")
}

func TestLinkedPackagesAreNamed(t *testing.T) {
	for name, link := range map[string]string{
		"npm":   "NPM_CONFIG_PREFIX=~/.local npm link --offline",
		"yarn1": "yarn config set prefix ~/.local && yarn link --offline",
		"pnpm":  "pnpm add --global --offline \"link:$PWD\"",
	} {
		t.Run(name, func(t *testing.T) {
			u := lab.AsUser(t)
			bin := fetched(t, u, "agents/"+name, "hack/agent-deps") + "/node_modules/.bin"
			u.Write("~/src/my lint/package.json", `{"name": "lint", "version": "1.0.0", "bin": {"lint": "bin/cli.js"}}`)
			u.Write("~/src/my lint/bin/cli.js", "#!/usr/bin/env node\nrequire('../main')\n")
			u.Write("~/src/my lint/main.js", "console.log('ran')\n")
			u = onPath(u, u.Mkdir("~/.local/bin"), "~/.local/share/pnpm/bin", "~/.local/share/pnpm", bin).
				With("OPENSSL_CONF=/dev/null", "PNPM_HOME="+u.Path("~/.local/share/pnpm"))
			outsideTheSandbox(u).In(u.Path("~/src/my lint")).Sh(link).OK()
			needsCheckout(t, u, "lint", "~/src/my lint")
		})
	}
}

func TestEditableInstallsAreNamed(t *testing.T) {
	const (
		install = " -m pip install --no-index --no-build-isolation --break-system-packages -e ~/src/fmt"
		venv    = "~/.local/share/pipx/venvs/fmt"
	)
	// setuptools writes a .pth file for a package in src, and a finder for one at the top.
	for _, module := range []string{"src/fmt/__init__.py", "fmt/__init__.py"} {
		for name, script := range map[string]string{
			"user": "python3" + install + " --user",
			"venv": "python3 -m venv --without-pip --system-site-packages " + venv + " && " + venv + "/bin/python" +
				install + " && ln -s " + venv + "/bin/tidy ~/.local/bin",
		} {
			t.Run(name+"/"+module, func(t *testing.T) {
				u := onPath(lab.AsUser(t), "~/.local/bin")
				u.Write("~/src/fmt/pyproject.toml", "[project]\nname = 'fmt'\nversion = '1'\nscripts = {tidy = 'fmt:main'}\n")
				u.Write("~/src/fmt/"+module, "def main(): print('ran')\n")
				u.Write("~/.local/bin/unrelated", "#!/usr/bin/python3\nimport sys\n")
				outsideTheSandbox(u).Sh(script).OK()
				needsCheckout(t, u, "tidy", "~/src/fmt")
				sameInside(t, u, "unrelated")
			})
		}
	}
}

func TestScriptsThatNeedOtherFilesAreNamed(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = onPath(u, u.Mkdir("~/bin"))
		link := func(script, text string) { u.Sh("ln -s " + u.Write(script, text) + " ~/bin").OK() }

		link("~/src/plain/alone", "#!/bin/sh\necho \"usage: $0 notes\" >/dev/null\n")
		u.Write("~/src/plain/notes", "")
		u.Sandbox("alone; false").Exits(1).Omits("left out")

		link("~/src/sh/bin/sourcing", "#!/bin/sh\n. \"$(dirname \"$(readlink -f \"$0\")\")/../lib/x.sh\"\n")
		u.Write("~/src/sh/lib/x.sh", "echo ran\n")
		needsCheckout(t, u, "sourcing", "~/src/sh")
		u.Sh("rm ~/bin/*").OK()

		link("~/src/py/importing", "#!/usr/bin/env python3\nimport sibling\n")
		u.Write("~/src/py/sibling.py", "print('ran')\n")
		needsCheckout(t, u, "importing", "~/src/py")

		u.Mkdir("~/src/app/.git")
		u.Write("~/src/app/cmd/main.sh", "echo ran\n")
		for _, path := range []string{u.Path("~/src/app/cmd/main.sh"), `"$HOME/src/app/cmd/main.sh"`} {
			u.Sh("rm ~/bin/*").OK()
			u.Write("~/bin/wrapper", "#!/bin/sh\nexec sh "+path+"\n")
			needsCheckout(t, u, "wrapper", "~/src/app")
		}
	})
}

func TestAnApplicationsSettingsAreNamed(t *testing.T) {
	u := onPath(lab.AsUser(t), "/opt/app/bin")
	emptied(t, u, "/opt")
	u.Write("/opt/app/bin/app", "#!/bin/sh\ncat \"$(dirname \"$0\")/../conf/app.conf\"\n")
	u.Write("/opt/app/conf/app.conf", "ran\n")
	needsCheckout(t, u, "app", "/opt/app/conf")
}

func TestACheckoutIsNamedOnceAfterAnAgent(t *testing.T) {
	u := onPath(lab.AsUser(t), "~/bin")
	u.Write("~/bin/tool", "#!/usr/bin/python3\nimport sibling\n")
	u.Write("~/bin/sibling.py", "")
	u.Sandbox("true", "--agent", "claude").OK().Says(`has files of "tool"`)
	u.Sandbox("true", "--agent", "claude").OK().Omits("has files of")
}
