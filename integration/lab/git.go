package lab

import (
	"net"
	"net/http/cgi"
	"os"
	"os/exec"
	"sync"
	"testing"
)

const (
	gitDir = Dir + "/git"

	// Built is what make prints in a clone of x.git.
	Built = "x is built\n"
)

var gitOverHTTP = &cgi.Handler{
	Path: "/usr/bin/git",
	Args: []string{"http-backend"},
	Env:  []string{"GIT_PROJECT_ROOT=" + gitDir, "GIT_HTTP_EXPORT_ALL=1"},
}

const gitSetUp = `
mkdir -p /run/sshd ` + gitDir + `
cd ` + gitDir + `
export GIT_CONFIG_GLOBAL=/dev/null
git init -q -b main x
printf 'all:\n\t@echo x is built\n' >x/Makefile
git -C x add Makefile
git -C x -c user.name=lab -c user.email=lab@a.test commit -qm 'Add a Makefile'
git clone -q --bare x x.git
ssh-keygen -q -t ed25519 -N '' -f host_key
ssh-keygen -q -t ed25519 -N '' -f client_key
echo 'git:*:4243:4243::` + gitDir + `:/usr/bin/git-shell' >>/etc/passwd
grep -q '^sshd:' /etc/passwd || echo 'sshd:*:4244:4244::/run/sshd:/bin/false' >>/etc/passwd
printf '[safe]\ndirectory = *\n' >.gitconfig
`

var startGit = sync.OnceValue(func() error {
	if err := run("sh", "-ec", gitSetUp); err != nil {
		return err
	}
	return InServers(func() error {
		l, err := net.Listen("tcp", ":22")
		if err == nil {
			go accept(recorded{l}, serveSSH)
		}
		return err
	})
})

// ServeGit serves a repository, whose branch main holds a Makefile, at
// https://NAME/x.git and git@NAME:x.git for any name. It returns the private key
// that ssh needs.
func ServeGit(t testing.TB) (key string) {
	t.Helper()
	Check(t, startGit())
	data, err := os.ReadFile(gitDir + "/client_key")
	Check(t, err)
	return string(data)
}

// serveSSH hands one connection to OpenSSH, as inetd would.
func serveSSH(conn net.Conn) {
	socket, err := conn.(*net.TCPConn).File()
	if err != nil {
		return
	}
	defer socket.Close()
	sshd := exec.Command("/usr/sbin/sshd", "-i", "-f", "/dev/null", "-h", gitDir+"/host_key",
		"-o", "AuthorizedKeysFile="+gitDir+"/client_key.pub", "-o", "StrictModes=no")
	sshd.Stdin, sshd.Stdout = socket, socket
	_ = sshd.Run() // the client reports a failure
}
