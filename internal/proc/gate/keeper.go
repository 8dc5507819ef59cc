package gate

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/host/logins"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
)

// A gate cannot open a file, so its monitor reads the secrets that may change, and keeps the logins.
// A refresh token thus never enters the process that faces the sandbox.

const (
	// issuerWait bounds a request to the issuer of a login, and keeperWait the monitor's answer that includes one.
	issuerWait = 30 * time.Second
	keeperWait = 2*issuerWait + 5*time.Second
	// fileWait is how long a stopped monitor delays a request with the secret of a file.
	fileWait = 2 * time.Second
)

// keeperQuestion asks for a secret, for a login's access token, or with a Grant for its tokens.
type keeperQuestion struct {
	ID            int
	Secret, Login string
	Grant         *intercept.Grant
}

type keeperAnswer struct {
	ID                    int
	Value, StandIn, Error string
	Reply                 intercept.Reply
}

// keeper is the monitor's side.
type keeper struct {
	inspection
	logins map[string]*logins.Session
	// busy is held while a question is answered. A refresh that is cut short loses the login.
	busy sync.Mutex
}

func newKeeper(c config) *keeper {
	k := &keeper{inspection: c.Inspection, logins: map[string]*logins.Session{}}
	client := sync.OnceValue(c.issuerClient)
	for _, login := range c.Network.Logins {
		k.logins[login.Name] = &logins.Session{Login: login, Store: c.Inspection.Logins, Client: client}
	}
	return k
}

// issuerClient goes the way that the gate would, and trusts the same roots.
func (c config) issuerClient() *http.Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.Inspection.Roots)
	proxy := c.Network.Proxy
	proxy.Credentials = c.ProxyCredentials
	transport := &http.Transport{
		Proxy: host.ProxyFunc(proxy), TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true,
	}
	return &http.Client{
		Transport: transport, Timeout: issuerWait,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// serve answers one gate until it is gone.
func (k *keeper) serve(socket *os.File) {
	conn, err := unixConn(socket)
	if err != nil {
		return
	}
	defer conn.Close()
	for {
		var q keeperQuestion
		if receiveJSON(conn, &q) != nil {
			return
		}
		k.busy.Lock()
		a, err := k.answer(q)
		k.busy.Unlock()
		if err != nil {
			a.Error = strings.ReplaceAll(err.Error(), "\nhint: ", "; ")
		}
		a.ID = q.ID
		_ = json.NewEncoder(conn).Encode(a) // the next read fails too
	}
}

func (k *keeper) answer(q keeperQuestion) (a keeperAnswer, err error) {
	switch session := k.logins[q.Login]; {
	case slices.Contains(k.InFiles, q.Secret):
		a.Value, err = host.SecretInFile(q.Secret, k.SecretDirs)
	case session == nil:
		err = errors.New("this sandbox has no such secret")
	case q.Grant != nil:
		a.Reply, err = session.Grant(*q.Grant)
	default:
		a.Value, a.StandIn, err = session.Access()
	}
	return a, err
}

// stop waits for the answer that is under way, and lets no other begin.
func (k *keeper) stop() { k.busy.Lock() }

// receiveJSON reads one message.
func receiveJSON(conn *net.UnixConn, v any) error {
	buffer := messageBuffers.Get().(*[maxAnswer]byte)
	defer messageBuffers.Put(buffer)
	n, err := conn.Read(buffer[:])
	if err != nil {
		return err
	}
	return json.Unmarshal(buffer[:n], v)
}

var messageBuffers = sync.Pool{New: func() any { return new([maxAnswer]byte) }}

// keeperClient is the gate's side.
type keeperClient struct {
	mu      sync.Mutex
	monitor *net.UnixConn
	asked   int
	// known has the latest value of each secret.
	known map[string]string
}

var errNoKeeper = errors.New("the sandbox's monitor, which keeps the login, does not answer")

// ask needs the lock.
func (c *keeperClient) ask(q keeperQuestion, wait time.Duration) (a keeperAnswer, err error) {
	c.asked++
	q.ID = c.asked
	_ = c.monitor.SetDeadline(time.Now().Add(wait)) // if this fails, so does the write
	err = json.NewEncoder(c.monitor).Encode(q)
	for err == nil && a.ID != q.ID { // others are late answers
		a = keeperAnswer{}
		err = receiveJSON(c.monitor, &a)
	}
	switch {
	case err != nil:
		return keeperAnswer{}, errNoKeeper
	case a.Error != "":
		return keeperAnswer{}, errors.New(a.Error)
	}
	return a, nil
}

// value goes by what it knows if there is no answer: a pod can outlive the monitor of its first container.
func (c *keeperClient) value(name string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a, err := c.ask(keeperQuestion{Secret: name}, fileWait)
	if errors.Is(err, errNoKeeper) && c.known[name] != "" {
		return c.known[name], nil
	}
	c.known[name] = a.Value
	return a.Value, err
}

func (c *keeperClient) access(login string) (value, standIn string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a, err := c.ask(keeperQuestion{Login: login}, keeperWait)
	return a.Value, a.StandIn, err
}

func (c *keeperClient) grant(login string, g intercept.Grant) (intercept.Reply, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a, err := c.ask(keeperQuestion{Login: login, Grant: &g}, keeperWait)
	return a.Reply, err
}
