//go:build linux

package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/kube-up/kube-up/internal/wire/agentapi"
	"github.com/kube-up/kube-up/internal/wire/nodeconfig"
)

const maxRequestSize = 128 << 20

// handler answers a request with a value to send as JSON, or with streamed if it has written the reply itself.
type handler func(http.ResponseWriter, *http.Request) (any, error)

type streamed struct{}

// serve starts the agent API and publishes the key that drivers pin.
func (a *agent) serve(ctx context.Context) error {
	own, err := a.store.get().Key.TLS()
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", ":"+strconv.Itoa(nodeconfig.AgentPort), &tls.Config{
		MinVersion: tls.VersionTLS13,
		// A joining worker has only its own key, so each path checks the certificate itself.
		ClientAuth: tls.RequireAnyClientCert,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if hello.ServerName != agentapi.MasterServerName {
				return &own, nil
			}
			issued, err := a.store.get().Secrets.Certificates[agentAPICertificate].TLS()
			return &issued, err
		},
	})
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:           a.routes(),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	go func() { log.Fatalf("serving the agent API: %v", server.Serve(listener)) }()
	go keepPublished(ctx, func() error { return publishKey(ctx, agentapi.KeyHash(own.Leaf)) })
	return nil
}

func (a *agent) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(pattern string, handle handler, groups ...string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if len(groups) > 0 && !inGroup(r.TLS.PeerCertificates[0], a.store.get().Config.AgentCA, groups) {
				http.Error(w, "the agent does not accept this certificate", http.StatusForbidden)
				return
			}
			reply(w, r, handle)
		})
	}
	driver := agentapi.DriverGroup
	route("GET "+agentapi.PathStatus, a.handleStatus, driver)
	route("GET "+agentapi.PathProbe, a.handleProbe, driver)
	route("POST "+agentapi.PathApply, a.handleApply, driver)
	route("POST "+agentapi.PathReplace, a.handleReplace, driver)
	route("POST "+agentapi.PathLogs, a.handleLogs, driver)
	route("GET "+agentapi.PathTail, a.handleTail, driver)
	route("POST "+agentapi.PathExec, handleExec, driver)
	route("POST "+agentapi.PathShutdown, a.handleShutdown, driver)
	route("POST "+agentapi.PathSyncImages, a.handleSyncImages, driver)
	if config := a.store.get().Config; config.IsMaster() {
		route("POST "+agentapi.PathTunnel, handleTunnel, driver)
		route("POST "+agentapi.PathImages, a.handleLoadImage, driver)
		route("POST "+agentapi.PathOfferImages, a.handleOfferImages, driver)
		route("POST "+agentapi.PathRemoveImages, a.handleRemoveImages, driver)
		route("GET "+agentapi.PathBackup, a.handleBackup, driver)
		route("POST "+agentapi.PathRestore, a.handleRestore, driver)
		route("GET "+agentapi.PathEtcd, a.handleEtcd, driver)
		route("DELETE "+agentapi.PathEtcd+"/{address}", a.handleRemoveMember, driver)
		route("POST "+agentapi.PathHold, a.handleHold, driver)
		route("POST "+agentapi.PathLeave, a.handleLeave, driver)
		route("GET "+agentapi.PathImages, a.handleListImages, driver, agentapi.WorkerGroup)
		route("GET "+agentapi.PathImages+"/{digest}", a.handleImage, driver, agentapi.WorkerGroup)
		route("GET "+agentapi.PathBlobs+"/{digest}", a.handleBlob, driver, agentapi.WorkerGroup)
		route("POST "+agentapi.PathTurn, a.turns.handle, agentapi.WorkerGroup)
		route("POST "+agentapi.PathJoin, a.handleJoin)
	}
	return mux
}

func inGroup(cert *x509.Certificate, agentCA string, groups []string) bool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(agentCA))
	_, err := cert.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	return err == nil && slices.ContainsFunc(cert.Subject.Organization, func(group string) bool { return slices.Contains(groups, group) })
}

// startedWriter notes whether a reply has begun.
type startedWriter struct {
	http.ResponseWriter
	started bool
}

func (w *startedWriter) Write(data []byte) (int, error) {
	w.started = true
	return w.ResponseWriter.Write(data)
}

func (w *startedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func reply(writer http.ResponseWriter, r *http.Request, handle handler) {
	w := &startedWriter{ResponseWriter: writer}
	result, err := handle(w, r)
	switch {
	case err != nil && w.started:
		// Breaking the connection is the only way left to say that the reply is not whole.
		log.Printf("%s: %v", r.URL.Path, err)
		panic(http.ErrAbortHandler)
	case err != nil:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	case reflect.TypeOf(result) != reflect.TypeFor[streamed]():
		_ = json.NewEncoder(w).Encode(result)
	}
}

func decode[Request any](w http.ResponseWriter, r *http.Request, limit int64) (request Request, err error) {
	// Reading to the end lets the server notice a client that leaves.
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if err == nil {
		err = json.Unmarshal(data, &request)
	}
	return request, err
}

// upgrade turns a request's connection into a plain stream.
func upgrade(w http.ResponseWriter) (net.Conn, error) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	if _, err := io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: kube-up\r\n\r\n"); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}
