package pid1

// #include "pid1.h"
import "C"

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/moby/sys/capability"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// command is what a step is told. The environment travels here, not as the
// step's own, so that nothing in it can affect the step while that holds capabilities.
type command struct {
	process *specs.Process
	// filter is compiled. An exec that PID 1 forks has it already.
	filter []byte
	// sockets is as [Launch.socketPlaces] returns it.
	sockets []string
	// These are descriptors, or 0.
	stderr, caller, exit, listener, userns, side         int
	outputs                                              [C.OUTPUTS]output
	size                                                 specs.Box
	detach, inImage, manyUsers, sideIsStdin, allowsSetID bool
}

// output is an [Output] as a step finds it.
type output struct {
	Output
	fd int
}

// encode writes what pid1_read reads.
func (c command) encode() ([]byte, error) {
	p, user := c.process, c.process.User
	name := strconv.QuoteToGraphic(p.Args[0])
	body := slices.Clone(c.filter)
	for _, gid := range user.AdditionalGids {
		body = binary.NativeEndian.AppendUint32(body, gid)
	}
	texts := []string{name[1 : len(name)-1], p.Cwd, spec.NestedMap()}
	paths := []string{c.outputs[0].Path, c.outputs[1].Path}
	for _, text := range slices.Concat(texts, p.Args, p.Env, c.sockets, paths) {
		if before, _, found := strings.Cut(text, "\x00"); found {
			return nil, fmt.Errorf("an argument, a variable or the directory has a zero byte, after %.40q", before)
		}
		body = append(append(body, text...), 0)
	}
	isUsual := user.UID == spec.SandboxUID && user.GID == spec.SandboxUID && len(user.AdditionalGids) == 0
	h := C.struct_header{
		capabilities: capabilitySet(p.Capabilities.Bounding),
		forwarded:    signalSet(func(os.Signal) bool { return true }), ignored: signalSet(signal.Ignored),
		body_size: C.uint32_t(len(body)), filter_size: C.uint32_t(len(c.filter)),
		args: C.uint32_t(len(p.Args)), variables: C.uint32_t(len(p.Env)), sockets: C.uint32_t(len(c.sockets)),
		uid: C.uint32_t(user.UID), gid: C.uint32_t(user.GID), groups: C.uint32_t(len(user.AdditionalGids)),
		stderr_fd: C.int(c.stderr), caller_fd: C.int(c.caller), exit_fd: C.int(c.exit),
		listener_fd: C.int(c.listener), userns_fd: C.int(c.userns),
		side_fd: C.int(c.side), side_is_stdin: C.bool(c.sideIsStdin),
		rows: C.uint16_t(c.size.Height), columns: C.uint16_t(c.size.Width),
		terminal: C.bool(p.Terminal), detach: C.bool(c.detach), idle: C.bool(slices.Equal(p.Args, Idle())),
		in_image: C.bool(c.inImage), many_users: C.bool(c.manyUsers), changes_user: C.bool(c.manyUsers && !isUsual),
		allows_set_id: C.bool(c.allowsSetID),
	}
	for i, o := range c.outputs {
		h.outputs[i] = C.struct_output{fd: C.int(o.fd), may_append: C.bool(o.MayAppend), alone: C.bool(o.Alone)}
	}
	if i := slices.IndexFunc(p.Rlimits, isMark); i >= 0 {
		h.locks = C.uint64_t(p.Rlimits[i].Soft)
	}
	return slices.Concat(bytesOf(&h), body), nil
}

func bytesOf[T C.struct_header | C.struct_report](v *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}

func capabilitySet(names []string) (set C.uint64_t) {
	for _, known := range capability.ListKnown() {
		if slices.Contains(names, "CAP_"+strings.ToUpper(known.String())) {
			set |= 1 << known
		}
	}
	return set
}

// signalSet has those of the forwarded signals that match.
func signalSet(matches func(os.Signal) bool) (set C.uint64_t) {
	for _, sig := range Forwarded {
		if matches(sig) {
			set |= 1 << sig.(unix.Signal)
		}
	}
	return set
}
