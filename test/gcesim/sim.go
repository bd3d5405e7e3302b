// Package gcesim simulates one project of the Compute and Storage APIs, with its IAM policy, for tests. It is never linked into kube-up.
//
// Requests are checked against the SDK's discovery documents. Changes are asynchronous operations, lists are paged,
// and what is in use cannot be deleted. By itself it runs no machine: package vms boots its instances.
package gcesim

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/api/compute/v1"
)

// The simulated project, and the credentials of its owner.
const (
	Project        = "simulated"
	ProjectNumber  = 123456789012
	DefaultAccount = "123456789012-compute@developer.gserviceaccount.com"
	OwnerToken     = "simulated-owner"
)

// Options tune a Simulator.
type Options struct {
	// Latency is how long an operation takes if nobody waits for it, and how long a group takes to act.
	Latency time.Duration
	// PageSize is the most items that a list returns at once. The API's own limit is 500.
	PageSize int
	// Guests, unless nil, tells what runs inside the instances.
	Guests Guests
	// NoDefaultNetwork leaves out the automatic network with which a project starts.
	NoDefaultNetwork bool
	// Rates enforces the limits on calls per minute. It suits tests whose clock is simulated.
	Rates bool
}

// Guests reports on running instances.
type Guests interface {
	Console(instance uint64) ([]byte, error)
	Attributes(instance uint64) map[string]string
}

// Simulator is the http.Handler of all these APIs. It is also an http.RoundTripper that serves them without a socket.
type Simulator struct {
	options Options
	api     *discovery
	changed chan struct{}

	mu         sync.Mutex
	serial     uint64
	entries    map[string]*entry
	operations map[string]*operation
	requests   map[string]*operation
	buckets    map[string]*bucket
	// leases maps a network and an address to the resource that has it.
	leases  map[lease]string
	cursors map[string]netip.Prefix
	// reservations holds the paths of all addresses that were ever reserved.
	reservations []string
	// groups holds all unmanaged groups that were ever made.
	groups []*entry
	inject func(Call) Fault
	limits Limits
	// given holds the paths of what the project started with.
	given []string
	month string
	// policy holds each member's roles.
	policy        map[string][]string
	instancePaths map[uint64]string
	traffic       Traffic
	// recent holds the times of the last calls under each rate limit.
	recent map[string][]time.Time
}

// New returns a Simulator with a new project.
func New(options Options) (*Simulator, error) {
	api, err := loadDiscovery()
	if err != nil {
		return nil, err
	}
	if options.PageSize == 0 {
		options.PageSize = 500
	}
	s := &Simulator{
		options: options, api: api, changed: make(chan struct{}, 1), serial: 1 << 60,
		entries: map[string]*entry{}, operations: map[string]*operation{}, requests: map[string]*operation{},
		buckets: map[string]*bucket{}, leases: map[lease]string{}, cursors: map[string]netip.Prefix{},
		month: "2026-12", policy: map[string][]string{owner: {"roles/owner"}, Machines: nil},
		instancePaths: map[uint64]string{}, recent: map[string][]time.Time{},
	}
	s.TakeTraffic()
	if !options.NoDefaultNetwork {
		network := s.newEntry("global/networks/default", &compute.Network{AutoCreateSubnetworks: true})
		s.entries[network.path] = network
		_ = s.complete(network) // there is no quota yet
		s.given = s.Inventory()
	}
	return s, nil
}

// request is a call that has passed the discovery document's checks.
type request struct {
	// method is the discovery document's id, such as compute.instances.insert, and verb its last word.
	method, verb string
	// path is below the project, such as zones/Z/instances/NAME/stop.
	path   string
	params map[string]string
	query  url.Values
	body   []byte
	header http.Header
	// member is the caller, as a policy names it.
	member string
	fault  Fault
}

func decode[T any](r *request) *T {
	value := new(T)
	_ = json.Unmarshal(r.body, value) // it has been checked against its schema
	return value
}

func (s *Simulator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !s.serve(w, r) {
		panic(http.ErrAbortHandler)
	}
}

// RoundTrip implements http.RoundTripper.
func (s *Simulator) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		defer r.Body.Close()
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	recorder := httptest.NewRecorder()
	if !s.serve(recorder, r) {
		return nil, io.ErrUnexpectedEOF
	}
	return recorder.Result(), nil
}

// serve reports false if the reply is to be lost.
func (s *Simulator) serve(w http.ResponseWriter, r *http.Request) bool {
	call, err := s.api.parse(r)
	var reply []byte
	if err == nil {
		reply, err = s.answer(call)
		if call.fault == LoseReply {
			return false
		}
	}
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		w.WriteHeader(err.status)
		reply = err.marshal()
	}
	_, _ = w.Write(reply)
	return true
}

func (s *Simulator) answer(r *request) ([]byte, *refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inject != nil {
		r.fault = s.inject(Call{Method: r.method, Path: r.path})
	}
	if err := r.fault.refusal(r); err != nil {
		return nil, err
	}
	if err := s.authorize(r); err != nil {
		return nil, err
	}
	if err := s.meter(r); err != nil {
		return nil, err
	}
	serve := s.serveAccess
	switch api, _, _ := strings.Cut(r.method, "."); api {
	case "compute":
		serve = s.serveCompute
	case "storage":
		serve = s.serveStorage
	}
	reply, err := serve(r)
	if data, raw := reply.([]byte); raw || err != nil {
		return data, err
	}
	return project(reply, r.query.Get("fields")), nil
}

// Changed receives a value after the project has changed.
func (s *Simulator) Changed() <-chan struct{} { return s.changed }

func (s *Simulator) announce() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// later runs a change after the simulator's latency.
func (s *Simulator) later(change func()) {
	time.AfterFunc(s.options.Latency, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		change()
		s.announce()
	})
}

// Inventory lists, in order, the paths of the resources, buckets and objects by which the project differs from a new one.
func (s *Simulator) Inventory() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var paths []string
	for path := range s.entries {
		if !slices.Contains(s.given, path) {
			paths = append(paths, path)
		}
	}
	for _, path := range s.given {
		if s.entries[path] == nil {
			paths = append(paths, "missing: "+path)
		}
	}
	for name, b := range s.buckets {
		paths = append(paths, "gs://"+name)
		for object := range b.objects {
			paths = append(paths, "gs://"+name+"/"+object)
		}
	}
	slices.Sort(paths)
	return paths
}

// List returns copies of the resources of one type, such as compute.Instance, in the order of their paths.
func List[T any](s *Simulator) []*T {
	s.mu.Lock()
	defer s.mu.Unlock()
	var copies []*T
	for _, value := range all[T](s) {
		copies = append(copies, clone(value))
	}
	return copies
}

func clone[T any](value *T) *T {
	data, _ := json.Marshal(value)
	copied := new(T)
	_ = json.Unmarshal(data, copied)
	return copied
}
