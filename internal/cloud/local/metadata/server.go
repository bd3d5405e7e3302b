// Package metadata serves instance metadata as GCE does, to machines that it tells apart by source address.
package metadata

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"
)

// KeysPath serves the JSON Web Key Set of the identity tokens, to anyone.
const KeysPath = "/oauth2/v3/certs"

const apiRoot = "/computeMetadata/v1"

// Project is what all instances share.
type Project struct {
	ID         string
	Number     uint64
	Attributes map[string]string
}

// Instance is what the server tells one machine.
type Instance struct {
	Name                       string
	ID                         uint64
	Zone, MachineType, Network string
	Address, ExternalAddress   netip.Addr
	AliasRange                 netip.Prefix
	Attributes                 map[string]string
	// ServiceAccount is an email address. AccessToken is its token, if it has one.
	ServiceAccount, AccessToken string
	// GuestFile keeps the guest attributes; removing it clears them. Without one they are disabled.
	GuestFile string
}

// Server is the http.Handler of a metadata server.
type Server struct {
	project Project
	signer  *Signer

	mutex     sync.Mutex
	instances map[netip.Addr]Instance
	// changed is closed and replaced at every change.
	changed chan struct{}
}

// New returns a Server that knows no instance yet.
func New(project Project, signer *Signer) *Server {
	return &Server{project: project, signer: signer, changed: make(chan struct{})}
}

// Set replaces all instances, and wakes the requests that wait for a change.
func (s *Server) Set(instances []Instance) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.instances = make(map[netip.Addr]Instance, len(instances))
	for _, instance := range instances {
		s.instances[instance.Address] = instance
	}
	s.announce()
}

func (s *Server) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) caller(r *http.Request) (instance Instance, changed <-chan struct{}, known bool) {
	source, _ := netip.ParseAddrPort(r.RemoteAddr)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	instance, known = s.instances[source.Addr().Unmap()]
	return instance, s.changed, known
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Metadata-Flavor", "Google")
	instance, _, known := s.caller(r)
	path, versioned := strings.CutPrefix(r.URL.Path, apiRoot+"/")
	guestPath, isGuest := strings.CutPrefix(path, "instance/guest-attributes/")
	switch {
	case r.URL.Path == KeysPath:
		s.signer.ServeHTTP(w, r)
	case r.URL.Path == "/":
		_, _ = fmt.Fprintln(w, "computeMetadata/")
	case !versioned:
		http.NotFound(w, r)
	case r.Header.Get("Metadata-Flavor") != "Google":
		http.Error(w, "the header Metadata-Flavor: Google is missing", http.StatusForbidden)
	case r.Header.Get("X-Forwarded-For") != "":
		http.Error(w, "forwarded requests are refused", http.StatusForbidden)
	case !known:
		http.Error(w, "the caller is not an instance", http.StatusForbidden)
	case isGuest && instance.GuestFile == "":
		http.Error(w, "guest attributes are disabled", http.StatusForbidden)
	case isGuest && (r.Method == http.MethodPut || r.Method == http.MethodDelete):
		s.changeGuestAttribute(w, r, instance, guestPath)
	case r.Method != http.MethodGet:
		http.Error(w, "only guest attributes can be changed", http.StatusMethodNotAllowed)
	case instance.accountEntry(path) == "identity":
		s.serveIdentity(w, r, instance)
	case instance.accountEntry(path) == "token" && instance.AccessToken != "":
		serveJSON(w, map[string]any{"access_token": instance.AccessToken, "expires_in": 3599, "token_type": "Bearer"})
	default:
		s.serveValue(w, r, path)
	}
}

// accountEntry returns the part of a path below the instance's service account, or "".
func (i Instance) accountEntry(path string) string {
	for _, account := range []string{"default", i.ServiceAccount} {
		if entry, ok := strings.CutPrefix(path, "instance/service-accounts/"+account+"/"); ok {
			return entry
		}
	}
	return ""
}

func (s *Server) serveValue(w http.ResponseWriter, r *http.Request, path string) {
	query := r.URL.Query()
	waiting, seen := strings.EqualFold(query.Get("wait_for_change"), "true"), query.Get("last_etag")
	var timeout <-chan time.Time
	if seconds, err := strconv.Atoi(query.Get("timeout_sec")); err == nil {
		timeout = time.After(time.Duration(seconds) * time.Second)
	}
	for {
		instance, changed, known := s.caller(r)
		value, found := lookup(s.tree(instance, strings.HasPrefix(path, "instance/guest-attributes")), path)
		if !known || !found {
			http.NotFound(w, r)
			return
		}
		if isDirectory(value) && path != "" && !strings.HasSuffix(path, "/") {
			target := *r.URL
			target.Path += "/"
			http.Redirect(w, r, target.RequestURI(), http.StatusMovedPermanently)
			return
		}
		body, contentType := format(value, strings.EqualFold(query.Get("recursive"), "true"), query.Get("alt") == "json")
		sum := sha256.Sum256(body)
		etag := fmt.Sprintf("%x", sum[:8])
		if !waiting || seen != "" && seen != etag {
			w.Header().Set("ETag", etag)
			w.Header().Set("Content-Type", contentType)
			_, _ = w.Write(body)
			return
		}
		seen = etag
		select {
		case <-changed:
		case <-timeout:
			waiting = false
		case <-r.Context().Done():
			return
		}
	}
}
