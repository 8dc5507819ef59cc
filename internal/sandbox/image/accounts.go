package image

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/moby/sys/user"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// MaxAccounts bounds an image's /etc/passwd and /etc/group.
const MaxAccounts = 1 << 20

// Account is a user of an image.
type Account struct {
	specs.User
	// Name is its uid if it has no other, and Home is then "/".
	Name, Home string
}

// IsRoot reports whether USER[:GROUP] is root, as far as that shows without accounts.
func IsRoot(name string) bool {
	for part := range strings.SplitSeq(name, ":") {
		if part != "" && part != "0" && part != "root" {
			return false
		}
	}
	return true
}

// FindAccount resolves USER[:GROUP] as Docker does, by the text of /etc/passwd and /etc/group.
func FindAccount(name string, passwd, group []byte) (Account, error) {
	if IsRoot(name) { // which an image need not list
		name = strings.ReplaceAll(name, "root", "0")
	}
	found, err := user.GetExecUser(name, &user.ExecUser{Home: "/"}, bytes.NewReader(passwd), bytes.NewReader(group))
	if err != nil {
		return Account{}, fmt.Errorf("user %s: %w\nhint: name one of the container's /etc/passwd, or a number", name, err)
	}
	a := Account{Name: fmt.Sprint(found.Uid), Home: found.Home}
	a.UID, a.GID = uint32(found.Uid), uint32(found.Gid)
	// With the primary group among these, a program that changes its gid cannot shed it (CVE-2022-36109).
	a.AdditionalGids = []uint32{a.GID}
	for _, gid := range found.Sgids {
		if gid != found.Gid {
			a.AdditionalGids = append(a.AdditionalGids, uint32(gid))
		}
	}
	hasUID := func(u user.User) bool { return u.Uid == found.Uid }
	if listed, _ := user.ParsePasswdFilter(bytes.NewReader(passwd), hasUID); len(listed) > 0 { // it was just parsed
		a.Name = listed[0].Name
	}
	return a, nil
}
