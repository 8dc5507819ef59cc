// Command load is the client of the gate's benchmarks. It costs less than what it measures.
//
//	load download|connect|hold HOST:PORT [PROXY]
package main

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"
)

func main() {
	args := append(os.Args[1:], "")
	c := client{target: args[1], proxy: args[2]}
	host, port, _ := net.SplitHostPort(c.target)
	// One lookup, so that it is connections that are counted.
	addrs, err := net.LookupHost(host)
	check(err)
	c.address, c.host = net.JoinHostPort(addrs[0], port), host
	map[string]func(){"download": c.download, "connect": c.connect, "hold": c.hold}[args[0]]()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

type client struct{ target, proxy, host, address string }

func (c client) request(path string) string {
	return "GET " + path + " HTTP/1.1\r\nHost: " + c.host + "\r\nConnection: close\r\n\r\n"
}

// send opens a connection, through a tunnel if there is a proxy, and sends text.
func (c client) send(text string) net.Conn {
	conn, err := net.Dial("tcp", cmp.Or(c.proxy, c.address))
	check(err)
	if c.proxy != "" {
		_, err = fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", c.target)
		check(err)
		answer := make([]byte, 256)
		if n, _ := conn.Read(answer); !strings.Contains(string(answer[:n]), " 200 ") {
			log.Fatalf("the proxy said %q", answer[:n])
		}
	}
	_, err = io.WriteString(conn, text)
	check(err)
	return conn
}

// echo returns a connection on which a request has come back.
func (c client) echo() net.Conn {
	conn := c.send(c.request("/"))
	_, err := io.ReadFull(conn, make([]byte, len(c.request("/"))))
	check(err)
	return conn
}

// download prints bytes a second.
func (c client) download() {
	const size = 1_000_000_000
	began, buf := time.Now(), make([]byte, 1<<20)
	conn := c.send(c.request(fmt.Sprint("/bytes/", size)))
	for left := size; left > 0; {
		n, err := conn.Read(buf)
		check(err)
		left -= n
	}
	fmt.Print(size / time.Since(began).Seconds())
}

// connect prints connections a second.
func (c client) connect() {
	const workers, each = 4, 1000
	began := time.Now()
	var working sync.WaitGroup
	for range workers {
		working.Go(func() {
			for range each {
				c.echo().Close()
			}
		})
	}
	working.Wait()
	fmt.Print(workers * each / time.Since(began).Seconds())
}

func (c client) hold() {
	open := make([]net.Conn, 5000)
	for i := range open {
		open[i] = c.echo()
	}
	fmt.Println("holding")
	time.Sleep(time.Hour)
	runtime.KeepAlive(open)
}
