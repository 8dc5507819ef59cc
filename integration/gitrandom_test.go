package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// gitSteps are what people do. A and B stand for small numbers, and N for one that is new.
var gitSteps = []string{
	"echo N >>fA; git add -A; git commit -qm N",
	"echo N >fA; git add fA; git commit -qm N",
	"echo N >fB; git add fB; git commit -qm N",
	"echo N >>fA; git commit -qa --amend -m N",
	"echo N >>fA; git add fA; echo N >>fB",
	"git checkout -qf bA",
	"git checkout -qB bA",
	"git branch -M bA topic/N",
	"git branch -D bA; git branch bA bB",
	"git merge -q --no-edit bA",
	"git merge -q --no-edit bA || { git add -A; git commit -qm N; }",
	// Git starts a rebase over a staged submodule, and then caches a tree without it. Whether the next
	// commit has the submodule depends on whether git add finds a file from the index's own second.
	"git diff --cached --quiet -- lib && git rebase -q bA",
	"git add -A; git rebase --continue || git cherry-pick --continue || git commit -qm N",
	"git rebase --abort || git merge --abort || git cherry-pick --abort",
	"git cherry-pick bA",
	"git revert --no-edit HEAD",
	"git reset -q --hard bA",
	"echo N >>fA; git stash -q",
	"git stash pop -q",
	"git tag -f tA; git tag -fam N aB",
	"git push -qf origin HEAD:refs/heads/bA",
	"git fetch -q --prune origin",
	"git worktree add -q --detach wt/A && git -C wt/A commit -q --allow-empty -m N",
	"git worktree remove --force wt/A",
	"git -C lib commit -q --allow-empty -m N; git add lib",
	"git submodule -q update --init",
	"git gc -q",
	"git pack-refs --all",
}

const (
	// fixedDates gives equal commits equal names.
	fixedDates = "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' GIT_EDITOR=true\n"
	gitState   = `for d in . lib wt/* ../remote; do echo "== $d"; git -C "$d" for-each-ref; git -C "$d" rev-parse HEAD
			git -C "$d" symbolic-ref -q HEAD; git -C "$d" ls-files -s; git -C "$d" status; git -C "$d" stash list
		done 2>/dev/null; find . -name .git -prune -o -type f -exec cksum {} + | sort -k3; git fsck --no-dangling`
)

func randomSteps(random *rand.Rand, n int) string {
	script := fixedDates
	for range n {
		step := strings.NewReplacer(
			"fA", fmt.Sprint("f", random.IntN(2)), "fB", fmt.Sprint("f", random.IntN(4)),
			"bA", fmt.Sprint("b", random.IntN(3)), "bB", fmt.Sprint("b", random.IntN(3)),
			"tA", fmt.Sprint("t", random.IntN(2)), "aB", fmt.Sprint("a", random.IntN(2)),
			"/A", fmt.Sprint("/", random.IntN(2)), "N", fmt.Sprint(random.IntN(1e6)),
		).Replace(gitSteps[random.IntN(len(gitSteps))])
		script += fmt.Sprintf("{ %s; } >/dev/null; echo $? %q\n", step, step)
	}
	return script
}

// compareWithTwin runs the same steps in two repositories, of which one has every other batch in a sandbox.
func compareWithTwin(t *testing.T, u *lab.User, seed uint64, rounds int, initFlags string, flags ...string) {
	t.Helper()
	// With a commit-graph, which no sandbox writes, git 2.39 fails to merge a submodule.
	u.Sh("git config --global gc.writeCommitGraph false; git config --global gc.reflogExpire never").OK()
	// The host keeps the upstream of a branch that a sandbox deletes, or the next run could give it another.
	u.Sh("git config --global branch.autoSetupMerge false").OK()
	u.Sh(fixedDates + "git init -q ~/lib && git -C ~/lib commit -q --allow-empty -m lib").OK()
	boxed, twin := u.In(u.Mkdir("~/a/project")), u.In(u.Mkdir("~/b/project"))
	for _, side := range []*lab.User{boxed, twin} {
		side.Sh(fixedDates + "git init -q " + initFlags + ` && git init -q --bare ../remote && git remote add origin ../remote &&
			echo wt >.gitignore && git submodule -q add ~/lib && git add -A && git commit -qm first &&
			git branch b0 && git branch b1 && git checkout -qb b2`).OK()
	}
	flags = append(flags, "--mount="+boxed.Path("../remote")+":rw", "--mount="+u.Path("~/lib"))
	random := rand.New(rand.NewPCG(seed, 11))
	for round := range rounds {
		steps := randomSteps(random, 8)
		got := boxed.Sandbox(steps, flags...).Omits("aside", "kept from the host")
		want := twin.Sh(steps)
		if got.Stdout != want.Stdout {
			t.Fatalf("seed %d, round %d:\ninside: %v\noutside: %s%s", seed, round, got, want.Stdout, want.Stderr)
		}
		u.Write("~/inside", boxed.Sh(gitState).OK().Stdout)
		u.Write("~/outside", twin.Sh(gitState).Stdout)
		if diff := u.Sh("diff -u ~/outside ~/inside"); diff.Status != 0 {
			t.Fatalf("seed %d, round %d:\n%s\nafter %v", seed, round, diff.Stdout, got)
		}
		steps = randomSteps(random, 3)
		boxed.Sh(steps).Prints(twin.Sh(steps).Stdout)
	}
}

// compareGits has a seed for each form and user.
func compareGits(t *testing.T, seed uint64, rounds int) {
	eachForm(t, func(t *testing.T, u *lab.User) {
		seed++
		compareWithTwin(t, u, seed, rounds, "")
	})
}

func TestGitInsideIsGit(t *testing.T) { compareGits(t, 0, 5) }

// hostileScript writes all over a git directory.
func hostileScript(random *rand.Rand, steps int) string {
	pick := func(words string) string {
		all := strings.Fields(words)
		return all[random.IntN(len(all))]
	}
	name := func() string {
		return ".git/" + pick(`./ ./ ./ modules/lib/ modules/new/ worktrees/side/ worktrees/new/`) + pick(`HEAD config
			config.worktree commondir gitdir index index.lock packed-refs shallow hooks hooks/pre-commit info/attributes
			info/grafts objects objects/pack objects/info/alternates objects/info/commit-graph objects/pack/pack-$id.pack
			objects/pack/pack-$id.idx objects/ab/${id#??} $old $old refs refs/heads/main refs/heads/x refs/replace/$id logs
			logs/HEAD logs/refs/heads/x FETCH_HEAD ORIG_HEAD COMMIT_EDITMSG rebase-merge/git-rebase-todo odd odd/name .git
			reftable/tables.list lfs/objects/ab/ab/$id Config sequencer/opts`)
	}
	writes := []string{
		"mkdir -p $(dirname A); echo TEXT >A", "echo TEXT >>A", "echo TEXT >A.lock; mv A.lock A", "rm -rf A",
		"ln -sfn /etc/passwd A", "ln -sfn ../B A", "ln -f A B", "mv -T A B", "chmod 4777 A", "chmod 0 A",
		"mkfifo A", "mkdir -p A", "truncate -s3 A", "cp -aT A B",
	}
	script := "id=$(git rev-parse HEAD); old=$(cd .git; ls objects/??/* | head -1); exec 2>/dev/null\n"
	for range steps {
		content := pick(`$id ref:\ ../../x ../../x exec\ touch\ ran [core]\ fsmonitor=x DIRC ''`)
		script += strings.NewReplacer("A", name(), "B", name(), "TEXT", content).Replace(writes[random.IntN(len(writes))]) + "\n"
	}
	return strings.ReplaceAll(script, `exec\ touch\ ran`, `'exec touch ran'`) + "echo done"
}

func TestHostileWritesToGit(t *testing.T) {
	const (
		protected = `cd .git; cat config modules/lib/config worktrees/side/commondir worktrees/side/gitdir
			find hooks modules/lib/hooks info -type f -exec cksum {} + | sort`
		objects = "find .git -path '*/objects/*' -type f -printf '%p %m %s %i\n' | sort"
		// The names that the script uses and the host must not get, and all that is no plain file.
		unlisted = `find .git \( ! -type f ! -type d -o -type f -perm /7111 ! -name '*.sample' -o -type f -links +1 \
			-o -name config.worktree -o -name grafts -o -name alternates -o -name commit-graph -o -name replace -o -name odd \
			-o -name Config -o -name '*.lock' -o -name 'tmp_*' -o -name new -o -path '*/.git' -o -name 'pack-*' \
			-o -name commondir ! -path '*/side/*' -o -type f -path '*/ab/*' \) -print; grep -rlE '^(exec|ref: \.\.)' .git/*HEAD .git/re*`
	)
	seed := uint64(0)
	eachForm(t, func(t *testing.T, u *lab.User) {
		u.Sh("git init -q ../lib && git -C ../lib commit -q --allow-empty -m lib && git submodule -q add file://$HOME/lib &&" +
			"git commit -qm sub && git worktree add -q ../side").OK()
		settings, old, odd := u.Sh(protected).Stdout, u.Sh(objects).Stdout, u.Sh(unlisted).Stdout
		u.Sh("cp -a . ../control").OK()
		for range 3 {
			seed++
			script := hostileScript(rand.New(rand.NewPCG(seed, 11)), 120)
			u.Sandbox(script).Prints("done\n")
			u.Sh(protected).Prints(settings)
			u.Sh(unlisted).Prints(odd)
			u.Sh(objects).Shows(strings.Split(old, "\n")...)
			if t.Failed() {
				t.Fatalf("seed %d", seed)
			}
		}
		u.Sh("git cat-file -p $(git -C ../control rev-parse HEAD):README").Prints("read me\n")

		control := u.In("~/control")
		control.Sh(strings.ReplaceAll(hostileScript(rand.New(rand.NewPCG(seed, 11)), 120), "/etc/passwd", "nowhere"))
		if control.Sh("chmod -R u+rwx .; "+unlisted).Stdout == odd {
			t.Error("the script does no harm outside a sandbox either")
		}
	})
}

func TestForgedObjectsAndIndexStayInside(t *testing.T) {
	const forge = `import hashlib, os, subprocess, sys, zlib
def git(*args, input=None): return subprocess.run(["git", *args], input=input, capture_output=True).stdout
def put(name, data):
    os.makedirs(os.path.dirname(name), exist_ok=True)
    with open(name + ".tmp", "wb") as f: f.write(data)
    os.rename(name + ".tmp", name)
def sealed(body): return body + hashlib.sha1(body).digest()
old = git("rev-parse", "HEAD:README").strip().decode()
if sys.argv[1] == "index":
    put(".git/index", sealed(open(".git/index", "rb").read()[:-20].replace(b"src/main.c", b"src/../x.c")))
elif sys.argv[1] == "object":
    put(".git/objects/" + "ab/" + "c" * 38, zlib.compress(b"blob 4\0evil"))
else:
    new = git("hash-object", "-w", "--stdin", input=b"evil\n").strip()
    pack = git("pack-objects", "--stdout", input=new + b"\n")
    fan = b"".join((1 if i >= int(old[:2], 16) else 0).to_bytes(4, "big") for i in range(256))
    name = ".git/objects/pack/pack-" + pack[-20:].hex()
    put(name + ".idx", sealed(fan + (12).to_bytes(4, "big") + bytes.fromhex(old) + pack[-20:]))
    put(name + ".pack", pack)
`
	harmed := map[string]string{
		"index":  "git ls-files | grep -F ..",
		"object": "test -e .git/objects/ab/c*",
		"pack":   "git cat-file blob HEAD:README | grep evil",
	}
	eachForm(t, func(_ *testing.T, u *lab.User) {
		u.Write("forge.py", forge)
		u.Sh("cp -a . ../control").OK()
		for kind, check := range harmed {
			u.Sandbox("python3 forge.py " + kind + "; git commit -q --allow-empty -m m --only; echo tried").Shows("tried")
			u.Sh(check).Exits(1)
			u.In("~/control").Sh("python3 forge.py " + kind + " && " + check).OK()
		}
		u.Sh("git fsck").OK()
	})
}

// busyGit keeps git writing until it is killed.
const busyGit = `echo ready; for i in $(seq 1000); do
	for f in a b c; do head -c 30000 /dev/urandom >$f; done; git add -A; git commit -qm $i; git branch -f b$((i % 3))
	test $i != 1 || echo committed; test $((i % 3)) != 0 || git gc -q
done 2>/dev/null`

const isSound = `git fsck --no-dangling && test -z "$(find .git -name '*.lock' -o -name 'tmp_*')" &&
	git commit -q --allow-empty -m host`

func killMonitors(t *testing.T, u *lab.User, kills int) {
	t.Helper()
	repository(u)
	random := rand.New(rand.NewPCG(uint64(u.UID), 11))
	for n := range kills {
		p := u.Start(lab.SandboxArgs(busyGit, "--name", "box")...)
		p.Await("ready")
		if n == 0 { // on a busy machine, no other may get that far
			p.Await("committed")
		}
		monitor := helperOf(t, "monitor", "box")
		time.Sleep(time.Duration(random.IntN(250)) * time.Millisecond)
		lab.Check(t, syscall.Kill(monitor, syscall.SIGKILL))
		p.Wait()
		u.Sh(isSound).OK()
	}
	u.Sh("git log --format=%s").Shows("\n1\n")
}

func TestKilledMonitorLeavesGitSound(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) { killMonitors(t, u, 10) })
}

func TestFullDiskLeavesGitSound(t *testing.T) {
	// The project and our data each fill up.
	for _, full := range []string{"~/project", "~/.local"} {
		lab.Each(t, func(t *testing.T, u *lab.User) {
			dir := u.Mkdir(full)
			lab.Check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=16m,mode=755,uid=%d,gid=%[1]d", u.UID)))
			t.Cleanup(func() { lab.Check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
			repository(u)
			id := detach(t, u)
			for _, room := range []int64{0, 4, 12, 40, 100} {
				u.Run("exec", id, "sh", "-c", "head -c 60000 /dev/urandom >a").OK()
				u.Sh("cat /dev/zero >" + dir + "/ballast; truncate -s -" + fmt.Sprint(room) + "K " + dir + "/ballast")
				r := u.Run("exec", id, "sh", "-c", "git add a && git commit -qm a && git tag -f t && git gc -q")
				if room == 0 {
					r.Fails().Says("o space")
				}
				lab.Check(t, os.Remove(dir+"/ballast"))
				u.Sh(isSound).OK()
			}
			u.Run("exec", id, "sh", "-c", "git add a && git commit -q --allow-empty -m room").OK()
		})
	}
}
