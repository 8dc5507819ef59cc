package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"runtime"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	archive "github.com/moby/go-archive"
	"github.com/moby/sys/user"
	"github.com/ulikunitz/xz"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// apply unpacks a layer's archive into dir/fs, and checks it against its digest.
//
// It works on an overlay of the layers below, where an entry can link to their
// files or pass through their links, and where the kernel writes the whiteouts.
func apply(compressed io.Reader, digest, dir string, lower Dir, ids spec.IDs) error {
	stream, err := decompress(compressed)
	if err != nil {
		return err
	}
	defer stream.Close()
	sum := sha256.New()
	summed := io.TeeReader(stream, sum)
	r, w := io.Pipe()
	rewritten := make(chan error)
	go func() {
		err := rewrite(summed, w, ids)
		w.CloseWithError(err)
		rewritten <- err
	}()
	unpacked := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked: the mount ends with the thread, however that ends
		unpacked <- unpack(r, dir, lower, ids)
	}()
	err = <-unpacked
	r.Close()
	if rewriteErr := <-rewritten; err == nil {
		err = rewriteErr
	}
	if err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, summed); err != nil {
		return err
	}
	// Other images will take the layer by this digest.
	if got := fmt.Sprintf("sha256:%x", sum.Sum(nil)); got != digest {
		return fmt.Errorf("its content has the digest %s, which is not the one that the image lists", got)
	}
	return nil
}

func unpack(r io.Reader, dir string, lower Dir, ids spec.IDs) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	unix.Umask(0) // this thread's alone, since the unshare
	target := dir + "/" + filesName
	if err := makeLayer(target, 0o755, ids); err != nil {
		return err
	}
	if len(lower) > 0 {
		merged, work := dir+"/merged", dir+"/work"
		if err := errors.Join(os.Mkdir(merged, 0o700), os.Mkdir(work, 0o700)); err != nil {
			return err
		}
		if err := mountOverlay(merged, lower, target, work); err != nil {
			return fmt.Errorf("%w\nhint: XDG_DATA_HOME must be on a local file system such as ext4, XFS or Btrfs", err)
		}
		defer os.RemoveAll(work)
		defer os.Remove(merged)
		defer unix.Unmount(merged, unix.MNT_DETACH) //nolint:errcheck // or else it goes with the thread
		target = merged
	}
	uids, gids := idMap(ids)
	options := archive.TarOptions{IDMap: user.IdentityMapping{UIDMaps: uids, GIDMaps: gids}, BestEffortXattrs: true}
	if _, err := archive.UnpackLayer(target, r, &options); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, r)
	return err
}

// idMap translates the owners that rewrite leaves.
func idMap(ids spec.IDs) (uids, gids []user.IDMap) {
	const own = spec.SandboxUID
	for _, r := range [][2]uint32{{0, own}, {own, 1}, {own + 1, spec.Subordinates - own}} {
		host := ids.Host(spec.User{UID: r[0], GID: r[0]})
		uids = append(uids, user.IDMap{ID: int64(r[0]), ParentID: int64(host.UID), Count: int64(r[1])})
		gids = append(gids, user.IDMap{ID: int64(r[0]), ParentID: int64(host.GID), Count: int64(r[1])})
	}
	return uids, gids
}

// rewrite copies a layer's archive, without what a sandbox must not have or cannot.
func rewrite(from io.Reader, to io.Writer, ids spec.IDs) error {
	buffered := bufio.NewWriterSize(to, 256<<10)
	in, out := tar.NewReader(from), tar.NewWriter(buffered)
	written := map[string]byte{}
	for {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			return errors.Join(out.Close(), buffered.Flush())
		} else if err != nil {
			return err
		}
		if !adapt(h, ids, written) {
			continue
		}
		if err := out.WriteHeader(h); err != nil {
			return fmt.Errorf("%s: %w", h.Name, err)
		}
		if _, err := io.Copy(out, in); err != nil {
			return err
		}
	}
}

// adapt changes an entry for a sandbox, and reports whether to keep it. written has the types of the earlier ones.
func adapt(h *tar.Header, ids spec.IDs, written map[string]byte) (keep bool) {
	switch h.Typeflag {
	case tar.TypeChar, tar.TypeBlock, tar.TypeXGlobalHeader:
		return false
	case tar.TypeGNUSparse:
		h.Typeflag = tar.TypeReg
	}
	name := path.Clean("/" + h.Name)
	written[name] = h.Typeflag
	// A deletion concerns the lower layers alone, also if it comes after this layer's file of that name.
	if deleted, is := strings.CutPrefix(path.Base(name), archive.WhiteoutPrefix); is {
		deleted = path.Join(path.Dir(name), deleted)
		if kind, own := written[deleted]; own && kind != tar.TypeDir {
			return false
		} else if own {
			h.Name = path.Join(deleted, archive.WhiteoutOpaqueDir)
		}
	}
	for _, id := range []*int{&h.Uid, &h.Gid} {
		if !ids.Many() {
			*id = 0
		} else if *id < 0 || *id > spec.Subordinates {
			*id = spec.Nobody
		}
	}
	if !ids.Many() {
		h.Mode &^= unix.S_ISUID | unix.S_ISGID // it would stand for the caller
	}
	h.Xattrs, h.Format = nil, tar.FormatPAX //nolint:staticcheck // the reader fills this copy of the records too
	maps.DeleteFunc(h.PAXRecords, func(key, _ string) bool {
		attribute, is := strings.CutPrefix(key, "SCHILY.xattr.")
		return !is || !isUserAttribute(attribute)
	})
	return true
}

// isUserAttribute is false for file capabilities, labels and overlayfs's own marks.
func isUserAttribute(name string) bool {
	return strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "user.overlay.")
}

// decompress undoes any compression that Docker does. The archive library's own would run programs from PATH.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	head, _ := buffered.Peek(10) // a short stream fails when it is read
	switch compression(head) {
	case "gzip":
		return gzip.NewReader(buffered)
	case "zstd":
		stream, err := zstd.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		return stream.IOReadCloser(), nil
	case "xz":
		stream, err := xz.NewReader(buffered)
		return io.NopCloser(stream), err
	case "bzip2":
		return io.NopCloser(bzip2.NewReader(buffered)), nil
	}
	return io.NopCloser(buffered), nil
}

// compression names the format that a stream starts with, or returns "".
func compression(head []byte) string {
	for name, magic := range map[string]string{
		"gzip": "\x1f\x8b\x08", "zstd": "\x28\xb5\x2f\xfd", "xz": "\xfd7zXZ\x00",
	} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return name
		}
	}
	if bytes.HasPrefix(head, []byte("BZh")) && bytes.HasSuffix(head, []byte("1AY&SY")) {
		return "bzip2"
	}
	return ""
}
