package gcesim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"google.golang.org/api/compute/v1"
)

func (s *Simulator) serveCompute(r *request) (any, *refusal) {
	if zone, ok := r.params["zone"]; ok && !slices.Contains(zones(), zone) {
		return nil, invalid("Invalid value for field 'zone': '%s'. Unknown zone.", zone)
	}
	if strings.Contains(r.method, "Operations.") {
		return s.serveOperation(r)
	}
	if reply, err := s.serveCatalogue(r); reply != nil || err != nil {
		return reply, err
	}
	if repeated := s.requests[r.query.Get("requestId")]; repeated != nil {
		return repeated.Operation, nil
	}
	switch r.verb {
	case "list", "aggregatedList":
		return s.list(r)
	case "insert":
		return s.insert(r)
	}
	e := s.entries[strings.TrimSuffix(r.path, "/"+r.verb)]
	if r.verb == "getSerialPortOutput" {
		e = s.entries[path.Dir(r.path)]
	}
	if e == nil {
		return nil, notFound(r.path)
	}
	if r.verb == "get" {
		return e.value, nil
	}
	if !e.ready && !strings.HasPrefix(r.verb, "list") {
		return nil, notReady(e.path)
	}
	switch r.verb {
	case "delete":
		return s.delete(r, e)
	case "update", "patch":
		return s.update(r, e)
	}
	switch v := e.value.(type) {
	case *compute.Instance:
		return s.serveInstance(r, e, v)
	case *compute.Disk:
		return s.serveDisk(r, e, v)
	case *compute.InstanceGroupManager:
		return s.serveManager(r, e, v)
	case *compute.InstanceGroup:
		return s.serveGroup(r, e, v)
	case *compute.TargetPool:
		return s.servePool(r, e, v)
	}
	return nil, unsupported(r)
}

func (s *Simulator) insert(r *request) (any, *refusal) {
	value := newValue(path.Base(path.Dir(r.path)))
	if value == nil {
		return nil, unsupported(r)
	}
	if s.entries[r.path] != nil {
		return nil, refuse(http.StatusConflict, "alreadyExists", "The resource 'projects/%s/%s' already exists", Project, r.path)
	}
	if _, network := value.(*compute.Network); network && (*decode[map[string]any](r))["autoCreateSubnetworks"] == nil {
		return nil, invalid("Creation of legacy mode networks is deprecated. Please create a subnet mode network instead.")
	}
	_ = json.Unmarshal(r.body, value)
	e := s.newEntry(r.path, value)
	if err := s.admit(e); err != nil {
		return nil, err
	}
	s.entries[e.path] = e
	return s.start(r, e.path, func() *refusal { return s.complete(e) }, func() { s.drop(e) }), nil
}

// admit checks a new resource, and gives it its addresses and defaults.
func (s *Simulator) admit(e *entry) *refusal {
	if err := first(checkCommon(e), s.resolve(dependencies(e.value)...)); err != nil {
		return err
	}
	switch v := e.value.(type) {
	case *compute.Subnetwork:
		return s.admitSubnet(v)
	case *compute.Firewall:
		return checkFirewall(v)
	case *compute.Route:
		return s.admitRoute(v)
	case *compute.Address:
		return s.admitAddress(e, v)
	case *compute.Disk:
		return s.admitDisk(e, v)
	case *compute.Instance:
		return s.admitInstance(e, v)
	case *compute.InstanceTemplate:
		return s.admitTemplate(v.Properties)
	case *compute.InstanceGroupManager:
		return checkManager(v)
	case *compute.TargetPool:
		return admitPool(v)
	case *compute.BackendService:
		return s.admitBackendService(e, v)
	case *compute.ForwardingRule:
		return s.admitForwardingRule(e, v)
	}
	return nil
}

// complete ends the making of a resource.
func (s *Simulator) complete(e *entry) *refusal {
	if err := s.checkQuotas(e); err != nil {
		return err
	}
	switch v := e.value.(type) {
	case *compute.Network:
		if v.AutoCreateSubnetworks {
			s.addAutomaticSubnets(v)
		}
	case *compute.Instance:
		if err := s.provision(v); err != nil {
			return err
		}
	case *compute.InstanceGroupManager:
		s.completeManager(e, v)
	case *compute.InstanceGroup:
		s.groups = append(s.groups, e)
	}
	e.ready = true
	return nil
}

func (s *Simulator) delete(r *request, e *entry) (any, *refusal) {
	// Networks tell only inside the operation that they are in use.
	if err := s.unused(e); err != nil && e.collection() != "networks" {
		return nil, err
	}
	return s.start(r, e.path, func() *refusal {
		if s.entries[e.path] != e {
			return notFound(e.path)
		}
		if err := s.unused(e); err != nil {
			return err
		}
		s.drop(e)
		s.repairGroups()
		return nil
	}, nil), nil
}

func (s *Simulator) update(r *request, e *entry) (any, *refusal) {
	if !slices.Contains([]string{"firewalls", "healthChecks", "httpHealthChecks", "backendServices"}, e.collection()) {
		return nil, unsupported(r)
	}
	fields := map[string]any{}
	if r.verb == "patch" {
		old, _ := json.Marshal(e.value)
		_ = json.Unmarshal(old, &fields)
	}
	_ = json.Unmarshal(r.body, &fields)
	merged, _ := json.Marshal(fields)
	value := newValue(e.collection())
	_ = json.Unmarshal(merged, value)
	changed := s.newEntry(e.path, value)
	if err := s.admit(changed); err != nil {
		return nil, err
	}
	return s.change(r, e, func() { e.value = value }), nil
}

// operation is a change that has been accepted.
type operation struct {
	*compute.Operation
	apply func() *refusal
	// undo, unless nil, runs if the operation fails.
	undo func()
}

// change starts an operation that cannot fail by itself.
func (s *Simulator) change(r *request, e *entry, apply func()) *compute.Operation {
	return s.start(r, e.path, func() *refusal {
		if s.entries[e.path] != e {
			return notFound(e.path)
		}
		apply()
		return nil
	}, nil)
}

func (s *Simulator) start(r *request, target string, apply func() *refusal, undo func()) *compute.Operation {
	// The name says what the operation does, so that a test can recognise its calls in another run.
	name := fmt.Sprintf("operation-%d-%s-%s", s.nextID()%1e9, strings.ToLower(r.verb), path.Base(path.Dir(target)))
	at := path.Join(path.Dir(path.Dir(target)), "operations", strings.ToLower(name))
	if r.fault == FailOperation {
		apply = func() *refusal {
			return refuse(http.StatusServiceUnavailable, "internalError", "Internal error. Please try again or contact Google Support.")
		}
	}
	op := &operation{&compute.Operation{
		Name: path.Base(at), SelfLink: linkBase + at, TargetLink: linkBase + target, OperationType: r.verb,
		Status: "PENDING", ClientOperationId: r.query.Get("requestId"),
	}, apply, undo}
	s.operations[at] = op
	if op.ClientOperationId != "" {
		s.requests[op.ClientOperationId] = op
	}
	s.later(func() { s.finish(op) })
	return op.Operation
}

func (s *Simulator) finish(op *operation) {
	if op.Status == "DONE" {
		return
	}
	op.Status = "DONE"
	if err := op.apply(); err != nil {
		op.HttpErrorStatusCode = int64(err.status)
		op.Error = &compute.OperationError{Errors: []*compute.OperationErrorErrors{{Code: err.code(), Message: err.message}}}
		if op.undo != nil {
			op.undo()
		}
	}
	s.announce()
}

// serveOperation answers the first wait at once and unfinished, as the API may.
func (s *Simulator) serveOperation(r *request) (any, *refusal) {
	op := s.operations[strings.TrimSuffix(r.path, "/wait")]
	switch {
	case r.verb != "get" && r.verb != "wait":
		return nil, unsupported(r)
	case op == nil:
		return nil, notFound(r.path)
	case op.Status == "PENDING":
		op.Status = "RUNNING"
	case r.verb == "wait":
		s.finish(op)
	}
	return op.Operation, nil
}
