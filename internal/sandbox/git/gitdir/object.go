package gitdir

import (
	"bufio"
	"compress/zlib"
	"crypto/sha1" //nolint:gosec // git names objects by it
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"strconv"
	"strings"
)

// Hash is the value of extensions.objectFormat.
type Hash string

// The hashes by which git names objects.
const (
	SHA1   Hash = "sha1"
	SHA256 Hash = "sha256"
)

// New starts a digest.
func (h Hash) New() hash.Hash {
	if h == SHA256 {
		return sha256.New()
	}
	return sha1.New() //nolint:gosec // git names objects by it
}

// Size returns the length of a digest in bytes.
func (h Hash) Size() int {
	if h == SHA256 {
		return sha256.Size
	}
	return sha1.Size
}

var errMisnamed = errors.New("it does not hash to its name")

// Checker checks loose objects. It keeps its buffers, since git add writes thousands.
type Checker struct {
	compressed, plain bufio.Reader
	inflater          io.ReadCloser
}

// Check reads a loose object to its end, and checks that id is its name.
func (c *Checker) Check(object io.Reader, id string) (err error) {
	c.compressed.Reset(object)
	if c.inflater == nil {
		c.inflater, err = zlib.NewReader(&c.compressed)
	} else {
		err = c.inflater.(zlib.Resetter).Reset(&c.compressed, nil)
	}
	if err != nil {
		return fmt.Errorf("it is no object: %w", err)
	}
	c.plain.Reset(c.inflater)
	start, _ := c.plain.Peek(32) // an object may be shorter, and the copy below meets any other error
	header, _, _ := strings.Cut(string(start), "\x00")
	kind, size, _ := strings.Cut(header, " ")
	sum := SHA1.New()
	if len(id) == 2*SHA256.Size() {
		sum = SHA256.New()
	}
	n, err := c.plain.WriteTo(sum)
	if err != nil {
		return fmt.Errorf("it is no object: %w", err)
	}
	_, err = c.compressed.ReadByte()
	isKind := slices.Contains([]string{"blob", "tree", "commit", "tag"}, kind)
	if !errors.Is(err, io.EOF) || !isKind || size != strconv.FormatInt(n-int64(len(header))-1, 10) {
		return errors.New("it is no object")
	}
	if hex.EncodeToString(sum.Sum(nil)) != id {
		return errMisnamed
	}
	return nil
}

// CheckLFS reads a file of Git LFS to its end, and checks that id is its name.
func CheckLFS(object io.Reader, id string) error {
	sum := sha256.New()
	if _, err := io.Copy(sum, object); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != id {
		return errMisnamed
	}
	return nil
}
