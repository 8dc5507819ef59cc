package launch

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// SetUser makes a process run as USER[:GROUP], by the container's accounts as they are now.
func (c *Container) SetUser(p *specs.Process, name string) error {
	plan := c.Plan()
	hasAccounts := plan.Door == spec.DoorSandbox && spec.IDsOf(plan.Spec).Many()
	if !hasAccounts && setNumbers(&p.User, name) { // as in runc
		return nil
	}
	pid, err := c.Pid()
	if err != nil {
		return err
	}
	found, err := image.FindAccount(name, readAccounts(pid, "/etc/passwd"), readAccounts(pid, "/etc/group"))
	if err != nil {
		return err
	}
	if found.UID != p.User.UID {
		for _, entry := range []string{"HOME=" + found.Home, "USER=" + found.Name, "LOGNAME=" + found.Name} {
			p.Env = spec.SetEnv(p.Env, entry)
		}
	}
	p.User.UID, p.User.GID, p.User.AdditionalGids = found.UID, found.GID, found.AdditionalGids
	if plan.Door == spec.DoorSandbox && !hasAccounts {
		p.User.AdditionalGids = nil
	}
	return nil
}

// setNumbers sets the ids that UID[:GID] gives, if that is all numbers.
func setNumbers(u *specs.User, text string) bool {
	ids := []uint32{u.UID, u.GID}
	for i, part := range strings.SplitN(text, ":", len(ids)) {
		id, err := strconv.ParseUint(part, 10, 32)
		if err != nil {
			return false
		}
		ids[i] = uint32(id)
	}
	u.UID, u.GID = ids[0], ids[1]
	return true
}

// readAccounts reads a regular file in the root of a process. A container need not have it.
func readAccounts(pid int, name string) []byte {
	root, err := os.OpenFile(fmt.Sprintf("/proc/%d/root", pid), unix.O_PATH, 0)
	if err != nil {
		return nil
	}
	defer root.Close()
	fd, err := unix.Openat2(int(root.Fd()), name, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	})
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	var fs unix.Statfs_t
	// The kernel's files would be read with our rights, and some wait for ever.
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG ||
		unix.Fstatfs(fd, &fs) != nil || fs.Type == unix.PROC_SUPER_MAGIC || fs.Type == unix.SYSFS_MAGIC {
		return nil
	}
	f, err := os.Open(fmt.Sprint("/proc/self/fd/", fd))
	if err != nil {
		return nil
	}
	defer f.Close()
	text, _ := io.ReadAll(io.LimitReader(f, image.MaxAccounts))
	return text
}

// checkUser refuses a user whom a sandbox does not have.
func checkUser(plan *spec.Plan, asked specs.User) error {
	if spec.IDsOf(plan.Spec).Many() {
		return spec.CheckUser(asked)
	}
	if own := plan.Spec.Process.User; asked.UID != own.UID || asked.GID != own.GID || len(asked.AdditionalGids) > 0 {
		return fmt.Errorf("this sandbox has one user, %d:%d\n"+
			"hint: drop --user and --additional-gids; a sandbox with --image has its accounts", own.UID, own.GID)
	}
	return nil
}
