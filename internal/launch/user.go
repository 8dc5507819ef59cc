package launch

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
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
	read := func(path string) []byte { return safefs.ReadInRoot(pid, path, image.MaxAccounts) } // it need not have them
	found, err := image.FindAccount(name, read("/etc/passwd"), read("/etc/group"))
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
