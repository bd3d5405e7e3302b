package gcesim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"unicode"
)

// Call identifies a request.
type Call struct {
	// Method is the discovery document's id, such as compute.instances.insert.
	Method string
	// Path is below the project. That of an insert ends with the new resource's name.
	Path string
}

// Fault is what goes wrong with one call.
type Fault string

// The faults.
const (
	NoFault     Fault = ""
	Unavailable Fault = "unavailable"
	RateLimited Fault = "rate-limited"
	Forbidden   Fault = "forbidden"
	// LoseReply carries the call out and drops the connection.
	LoseReply Fault = "lost-reply"
	// FailOperation accepts the call, and ends its operation with an internal error.
	FailOperation Fault = "failed-operation"
)

// Inject lets choose pick each call's fault. It is called for one call at a time, and must not use the Simulator.
func (s *Simulator) Inject(choose func(Call) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inject = choose
}

func (f Fault) refusal(r *request) *refusal {
	switch f {
	case Unavailable:
		return refuse(http.StatusServiceUnavailable, "backendError", "The service is currently unavailable.")
	case RateLimited:
		return refuse(http.StatusForbidden, "rateLimitExceeded", "Quota exceeded for quota metric 'Queries' and limit 'Queries per minute'.")
	case Forbidden:
		return refuse(http.StatusForbidden, "forbidden", "Required '%s' permission for 'projects/%s/%s'", r.method, Project, r.path)
	}
	return nil
}

// Limits says what keeps resources from being made.
type Limits struct {
	// Instances, unless 0, is a quota that the project does not report.
	Instances int
	// Quotas holds the limits of metrics such as CPUS, which are otherwise ample.
	Quotas map[string]float64
	// DisabledAPIs holds names such as compute.
	DisabledAPIs []string
	// Constraints holds those that the organization enforces, such as compute.vmExternalIpAccess.
	Constraints []string
	// SoldOut is a machine type that no zone has in stock.
	SoldOut string
	// Stuck keeps groups from acting, without an error.
	Stuck bool
}

// Limit replaces the limits, and has the groups try again.
func (s *Simulator) Limit(limits Limits) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limits = limits
	for _, e := range s.sorted("", "instanceGroupManagers") {
		s.act(e)
	}
	s.announce()
}

// refusal is an error of the API.
type refusal struct {
	status          int
	reason, message string
}

func refuse(status int, reason, format string, args ...any) *refusal {
	return &refusal{status, reason, fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) *refusal {
	return refuse(http.StatusBadRequest, "invalid", format, args...)
}

func notFound(path string) *refusal {
	return refuse(http.StatusNotFound, "notFound", "The resource 'projects/%s/%s' was not found", Project, path)
}

func notReady(path string) *refusal {
	return refuse(http.StatusBadRequest, "resourceNotReady", "The resource 'projects/%s/%s' is not ready", Project, path)
}

func unsupported(r *request) *refusal {
	return refuse(http.StatusBadRequest, "notSimulated", "The simulator does not implement %s", r.method)
}

func (r *refusal) marshal() []byte {
	data, _ := json.Marshal(map[string]any{"error": map[string]any{
		"code": r.status, "message": r.message,
		"errors": []map[string]string{{"domain": "global", "reason": r.reason, "message": r.message}},
	}})
	return data
}

// code spells the reason as an operation does.
func (r *refusal) code() string {
	if r.reason == "notFound" || r.reason == "alreadyExists" {
		return "RESOURCE_" + shout(r.reason)
	}
	return shout(r.reason)
}

// shout turns instanceGroups into INSTANCE_GROUPS.
func shout(name string) string {
	var text strings.Builder
	for _, c := range name {
		if unicode.IsUpper(c) {
			text.WriteByte('_')
		}
		text.WriteRune(unicode.ToUpper(c))
	}
	return text.String()
}
