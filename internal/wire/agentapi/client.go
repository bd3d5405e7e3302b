package agentapi

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
	"github.com/kube-up/kube-up/internal/wire/stream"
)

// Boundary separates the files of a log collection.
const Boundary = "kube-up-log-4f1c9a7be02d4c6f8a35d1e7b9c04a62"

const (
	// connectTimeout can be short on any host, since the kernel accepts a connection, however busy the agent is.
	connectTimeout = 3 * time.Second
	// handshakeTimeout is as long as an agent waits for its callers.
	handshakeTimeout = 30 * time.Second
)

// ErrOtherKey means that an agent answers, but not with the pinned key.
var ErrOtherKey = errors.New("the agent's key is not the one that its machine published")

// Refusal is the error with which an agent answered.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Dialer opens a connection to one agent.
type Dialer func(context.Context) (net.Conn, error)

// Client calls one agent.
type Client struct {
	http *http.Client
}

// NewPinned returns a client that trusts only the key with the given hash.
func NewPinned(dial Dialer, identity tls.Certificate, keyHash string) *Client {
	return newClient(dial, &tls.Config{
		Certificates: []tls.Certificate{identity},
		// The pin below takes the place of a chain.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if KeyHash(state.PeerCertificates[0]) != keyHash {
				return ErrOtherKey
			}
			return nil
		},
	})
}

// NewOver returns a client whose requests a transport carries, and vouches for.
func NewOver(transport http.RoundTripper) *Client {
	return &Client{http: &http.Client{Transport: transport}}
}

// NewForMaster returns a worker's client of a master, which the agent authority vouches for.
func NewForMaster(address netip.Addr, identity tls.Certificate, agentCA string) *Client {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(agentCA))
	return newClient(DialAddress(address), &tls.Config{
		Certificates: []tls.Certificate{identity}, RootCAs: roots, ServerName: MasterServerName,
	})
}

// DialAddress dials the agent at an address of the cluster's own network.
func DialAddress(address netip.Addr) Dialer {
	return func(ctx context.Context) (net.Conn, error) {
		dialer := net.Dialer{Timeout: connectTimeout}
		return dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(address, nodeconfig.AgentPort).String())
	}
}

func newClient(dial Dialer, config *tls.Config) *Client {
	config.MinVersion = tls.VersionTLS13
	return &Client{http: &http.Client{Transport: &http.Transport{
		DialContext:         func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		TLSClientConfig:     config,
		TLSHandshakeTimeout: handshakeTimeout,
		IdleConnTimeout:     30 * time.Second,
	}}}
}

// HangUpAfterCalls keeps no connection open. It comes before the first call.
func (c *Client) HangUpAfterCalls() {
	if transport, ok := c.http.Transport.(*http.Transport); ok {
		transport.DisableKeepAlives = true
	}
}

// Close drops the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

func (c *Client) send(ctx context.Context, method, path string, body io.Reader, header http.Header) (io.ReadCloser, error) {
	response, err := c.do(ctx, method, path, body, header)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

func (c *Client) do(ctx context.Context, method, path string, body io.Reader, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "https://agent"+path, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	response, err := c.http.Do(request)
	if urlErr := (*url.Error)(nil); errors.As(err, &urlErr) {
		return nil, urlErr.Err
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusBadRequest {
		defer response.Body.Close()
		message, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16))
		return nil, Refusal(strings.TrimSpace(string(message)))
	}
	return response, nil
}

func (c *Client) post(ctx context.Context, path string, request any) (io.ReadCloser, error) {
	data, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	return c.send(ctx, http.MethodPost, path, bytes.NewReader(data), nil)
}

func (c *Client) get(ctx context.Context, path string) (io.ReadCloser, error) {
	return c.send(ctx, http.MethodGet, path, nil, nil)
}

func decode[Result any](body io.ReadCloser, err error) (result Result, _ error) {
	if err != nil {
		return result, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err != nil {
		return result, err
	}
	return result, json.Unmarshal(data, &result)
}

func discard(body io.ReadCloser, err error) error {
	_, err = decode[any](body, err)
	return err
}

// Status returns the agent's status, with its events and certificates if details is set.
func (c *Client) Status(ctx context.Context, details bool) (Status, error) {
	return decode[Status](c.get(ctx, PathStatus+"?details="+strconv.FormatBool(details)))
}

// Probe has the agent try its static pods, kube-proxy and cluster DNS.
func (c *Client) Probe(ctx context.Context) ([]Problem, error) {
	return decode[[]Problem](c.get(ctx, PathProbe))
}

// Apply returns once the agent has stored the config, and before it has taken effect.
func (c *Client) Apply(ctx context.Context, apply Apply) error {
	return discard(c.post(ctx, PathApply, apply))
}

// Join asks a master for a worker's credentials. It waits for the API server.
func (c *Client) Join(ctx context.Context, join Join) (Joined, error) {
	return decode[Joined](c.post(ctx, PathJoin, join))
}

// Tail returns the last lines of a component's log.
func (c *Client) Tail(ctx context.Context, component string) (string, error) {
	return decode[string](c.get(ctx, PathTail+"?component="+url.QueryEscape(component)))
}

// Logs calls each with every log file of the machine.
func (c *Client) Logs(ctx context.Context, logs Logs, each func(name string, content io.Reader) error) error {
	body, err := c.post(ctx, PathLogs, logs)
	if err != nil {
		return err
	}
	defer body.Close()
	return ReadFiles(body, each)
}

// ReadFiles calls each with every file that a FileWriter wrote.
func ReadFiles(r io.Reader, each func(name string, content io.Reader) error) error {
	parts := multipart.NewReader(r, Boundary)
	for {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is a truncated stream.
			return nil
		}
		if err != nil {
			return err
		}
		if err := each(part.FormName(), part); err != nil {
			return err
		}
	}
}

// FileWriter streams files whose sizes are not known beforehand.
type FileWriter struct{ *multipart.Writer }

// NewFileWriter returns a FileWriter, which must be closed.
func NewFileWriter(w io.Writer) FileWriter {
	parts := multipart.NewWriter(w)
	_ = parts.SetBoundary(Boundary)
	return FileWriter{parts}
}

// Add writes one file.
func (w FileWriter) Add(name string, content io.Reader) error {
	part, err := w.CreateFormField(name)
	if err == nil {
		_, err = io.Copy(part, content)
	}
	return err
}

// LoadImage stores an archive on a master, and imports it there.
func (c *Client) LoadImage(ctx context.Context, archive io.Reader) (Image, error) {
	return decode[Image](c.send(ctx, http.MethodPost, PathImages, archive, nil))
}

// Images lists a master's archives, oldest first. It waits for the API server.
func (c *Client) Images(ctx context.Context) (Images, error) {
	return decode[Images](c.get(ctx, PathImages))
}

// ImagesNow is Images without the wait, unless the agent is of level 0.
func (c *Client) ImagesNow(ctx context.Context) (Images, error) {
	return decode[Images](c.get(ctx, PathImages+"?now=true"))
}

// ImageSize returns the size of one of a master's archives.
func (c *Client) ImageSize(ctx context.Context, image Image) (int64, error) {
	response, err := c.do(ctx, http.MethodHead, PathImages+"/"+image.SHA256, nil, nil)
	if err != nil {
		return 0, err
	}
	return response.ContentLength, response.Body.Close()
}

// RemoveImages has a master drop names from its archives and its runtime.
func (c *Client) RemoveImages(ctx context.Context, names []string) error {
	return discard(c.post(ctx, PathRemoveImages, names))
}

// Image returns one of a master's archives.
func (c *Client) Image(ctx context.Context, image Image) (io.ReadCloser, error) {
	return c.get(ctx, PathImages+"/"+image.SHA256)
}

// SyncImages has a worker import the archives that it lacks, and drop what was replaced or removed.
func (c *Client) SyncImages(ctx context.Context) error {
	return discard(c.post(ctx, PathSyncImages, nil))
}

// Backup returns a snapshot of a master's etcd.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) { return c.get(ctx, PathBackup) }

// StageRestore has a master unpack an etcd snapshot at the given revision. It replaces the data at the first
// boot whose config names that revision.
func (c *Client) StageRestore(ctx context.Context, revision int64, snapshot io.Reader) error {
	return discard(c.send(ctx, http.MethodPost, PathRestore+"?revision="+strconv.FormatInt(revision, 10), snapshot, nil))
}

// Etcd describes each of a master's etcd instances, the main one first.
func (c *Client) Etcd(ctx context.Context) ([]Etcd, error) {
	return decode[[]Etcd](c.get(ctx, PathEtcd))
}

// RemoveMember has a master take another out of every etcd instance, after taking over any that the other leads.
func (c *Client) RemoveMember(ctx context.Context, address netip.Addr) error {
	return discard(c.send(ctx, http.MethodDelete, PathEtcd+"/"+address.String(), nil, nil))
}

// Leave has a master stop all its components but etcd, give up its leases, and cease to join etcd. The next Apply
// or boot undoes it.
func (c *Client) Leave(ctx context.Context) error { return discard(c.post(ctx, PathLeave, nil)) }

// Exec runs a command and returns its exit status.
func (c *Client) Exec(ctx context.Context, exec Exec, streams stream.IO) (status int, err error) {
	conn, err := c.upgrade(ctx, PathExec)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	err = stream.Call(ctx, conn, exec, streams, &status)
	return status, err
}

// Tunnel returns a Dialer that reaches another machine's agent through this one.
func (c *Client) Tunnel(address netip.Addr) Dialer {
	return func(ctx context.Context) (net.Conn, error) {
		remote, err := c.upgrade(ctx, PathTunnel+"?address="+address.String())
		if err != nil {
			return nil, err
		}
		near, far := net.Pipe()
		go Splice(far, remote)
		return near, nil
	}
}

func (c *Client) upgrade(ctx context.Context, path string) (io.ReadWriteCloser, error) {
	body, err := c.send(ctx, http.MethodPost, path, nil, http.Header{"Connection": {"Upgrade"}, "Upgrade": {"kube-up"}})
	if err != nil {
		return nil, err
	}
	conn, ok := body.(io.ReadWriteCloser)
	if !ok {
		_ = body.Close()
		return nil, fmt.Errorf("the agent did not open a stream for %s", path)
	}
	return conn, nil
}

// Splice copies both ways until either side ends, and closes both.
func Splice(a, b io.ReadWriteCloser) {
	copyThenClose := func(to, from io.ReadWriteCloser) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
		_ = from.Close()
	}
	go copyThenClose(a, b)
	copyThenClose(b, a)
}

// TakeTurn returns once a master lets this worker start. The turn lasts until ctx ends.
func (c *Client) TakeTurn(ctx context.Context) error {
	body, err := c.send(ctx, http.MethodPost, PathTurn, nil, nil)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = body.Close() })
	}
	return err
}
