package spec

import (
	"cmp"
	"errors"
)

// TempWorkspace is where a sandbox with temp works.
const TempWorkspace = "/workspace"

// DiskInMemory reports whether the limit on disk is a tmpfs, since only root can
// mount a file system of its own.
func (p Policy) DiskInMemory(h Host) bool { return p.Limits.Disk != 0 && !h.Privileged }

// resolveWorkspace adds what temp implies, and refuses keys that contradict each
// other or that cannot be enforced.
func (p *Policy) resolveWorkspace(door Door, h Host) error {
	switch {
	case p.Temp && p.Review:
		return errors.New("temp contradicts review: nothing of a temporary workspace is kept\n" +
			"hint: give one of them; --record keeps the changed files of temp")
	case p.Temp && p.Project != "":
		return errors.New("temp contradicts project\nhint: give one of them; --from DIR copies a directory into temp")
	case p.From != "" && !p.Temp:
		return errors.New("from fills the workspace of temp\nhint: add --temp")
	case p.Limits.Disk != 0 && !p.Temp && !p.Review:
		return errors.New("the limit on disk cannot be enforced on the project itself\nhint: add --temp or --review")
	case p.DiskInMemory(h) && p.Review:
		return errors.New("the limit on disk cannot be enforced on an ordinary user's review\n" +
			"hint: run as root, use --temp, or drop --disk")
	case p.Record != "" && door == DoorEngine:
		return errors.New("record needs a caller that sees the run end, and an engine's container has none\n" +
			"hint: use sandbox or run, or drop the key")
	}
	if p.Temp {
		p.EphemeralHome, p.NoAgents = p.EphemeralHome || p.HomeVolume == "", p.NoAgents || p.AgentsDir == ""
	}
	if p.DiskInMemory(h) && p.Limits.Memory != 0 {
		p.Limits.Memory += p.Limits.Disk
	}
	p.Masks = unique(p.Masks)
	return nil
}

// defaults returns the limits on memory, CPUs and processes where none is asked for. Zero CPUs is all.
func (p Policy) defaults(h Host) Limits {
	if !p.Temp {
		return Limits{Memory: h.Memory / 2 / MiB * MiB, Pids: 4096}
	}
	l := Limits{Memory: 512 * MiB, CPUs: 1, Pids: 256}
	if p.DiskInMemory(h) {
		l.Memory += p.Limits.Disk
	}
	return l
}

// applyReadOnly applies read-only. Under sandbox only an image has a layer to write to.
func (plan *Plan) applyReadOnly(Host) error {
	if s := plan.Spec; s.Root != nil && plan.Policy.ReadOnly {
		root := *s.Root
		root.Readonly = true
		s.Root = &root
	}
	return nil
}

// TmpSize returns the size of a temporary file system.
func (p Policy) TmpSize(h Host) Size { return p.tmpSizeWithin(p.Limits.Memory, h) }

// tmpSizeWithin is TmpSize under a limit on memory, or else the default one. Files there
// count as memory, and half of it lets a write fail before the kernel kills the writer.
func (p Policy) tmpSizeWithin(memory Size, h Host) Size {
	memory = cmp.Or(memory, p.defaults(h).Memory)
	if p.DiskInMemory(h) {
		memory -= p.Limits.Disk
	}
	return cmp.Or(p.Limits.TmpSize, max(memory/2/MiB*MiB, MiB))
}
