package dns

import (
	"bufio"
	"io"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"
)

const maxFileSize = 8 << 20

// watched is an open file and what was parsed from it. Engines fill in and
// rewrite resolv.conf and hosts in place after the gate has started.
type watched[T any] struct {
	file  *os.File // nil reads as empty
	parse func(io.Reader) *T

	mu       sync.Mutex
	size     int64
	modified time.Time
	value    *T
}

func (w *watched[T]) set(file *os.File) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if file != w.file {
		w.file, w.value = file, nil
	}
}

func (w *watched[T]) get() *T {
	w.mu.Lock()
	defer w.mu.Unlock()
	var size int64
	var modified time.Time
	if info, err := w.file.Stat(); err == nil {
		size, modified = info.Size(), info.ModTime()
	}
	if w.value == nil || size != w.size || !modified.Equal(w.modified) {
		w.size, w.modified = size, modified
		w.value = w.parse(io.NewSectionReader(w.file, 0, min(size, maxFileSize)))
	}
	return w.value
}

func parseResolvConf(r io.Reader) *dns.ClientConfig {
	conf, err := dns.ClientConfigFromReader(r)
	if err != nil {
		return new(dns.ClientConfig)
	}
	return conf
}

// hostsFile is the content of a hosts(5) file.
type hostsFile struct {
	addrs map[string][]netip.Addr
	names map[netip.Addr][]string
}

func parseHosts(r io.Reader) *hostsFile {
	h := &hostsFile{addrs: make(map[string][]netip.Addr), names: make(map[netip.Addr][]string)}
	for lines := bufio.NewScanner(r); lines.Scan(); {
		line, _, _ := strings.Cut(lines.Text(), "#")
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		addr, err := netip.ParseAddr(fields[0])
		if err != nil {
			continue
		}
		addr = addr.Unmap()
		for _, name := range fields[1:] {
			name = strings.ToLower(strings.TrimSuffix(name, "."))
			h.addrs[name] = append(h.addrs[name], addr)
			h.names[addr] = append(h.names[addr], name)
		}
	}
	return h
}
