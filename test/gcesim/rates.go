package gcesim

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Google gives no sizes any more, so these are the defaults that it last published for the global methods.
const (
	callsPerMinute = 1500
	// heavyCallsPerMinute is a guess, on the low side.
	heavyCallsPerMinute = 500
)

// Guest attributes have limits for each instance. That they cover the API's reads is the stricter reading.
const (
	guestCallsPerMinute = 10
	guestCallsPerSecond = 3
)

// Traffic counts the calls that the simulator has had.
type Traffic struct {
	// Calls holds the number of each method's calls, by users and by instances.
	Calls, InstanceCalls map[string]int
	// Throttled counts the calls that were refused for their rate.
	Throttled int
	// Busiest holds the most calls that each rate quota has had in any minute.
	Busiest map[string]int
}

// TakeTraffic returns the counts since it was last called.
func (s *Simulator) TakeTraffic() Traffic {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.traffic
	s.traffic = Traffic{Calls: map[string]int{}, InstanceCalls: map[string]int{}, Busiest: map[string]int{}}
	return taken
}

// rateQuota returns the group that a Compute call counts in. Each region has its own.
func (r *request) rateQuota() (name string, limit int) {
	switch r.verb {
	case "aggregatedList", "wait":
		return "Heavy-weight read requests", heavyCallsPerMinute
	case "get":
		return "Read requests", callsPerMinute
	case "list":
		return "List requests", callsPerMinute
	}
	return "Queries", callsPerMinute
}

// meter counts a call, and refuses it if it comes too fast. A window that slides is at least as strict as Google's.
func (s *Simulator) meter(r *request) *refusal {
	if strings.HasPrefix(r.member, "user:") {
		s.traffic.Calls[r.method]++
	} else {
		s.traffic.InstanceCalls[r.method]++
	}
	if !s.options.Rates || !strings.HasPrefix(r.method, "compute.") {
		return nil
	}
	name, limit := r.rateQuota()
	region := cmp.Or(r.params["region"], globalScope)
	if zone, zonal := r.params["zone"]; zonal {
		region = zone[:max(strings.LastIndex(zone, "-"), 0)]
	}
	count := s.countRecent(name+region, time.Minute)
	s.traffic.Busiest[name] = max(s.traffic.Busiest[name], count)
	exceeded := count > limit
	if r.verb == "getGuestAttributes" {
		if inMinute, inSecond := s.countRecent(r.path, time.Minute), s.countRecent(r.path+" burst", time.Second); inMinute > guestCallsPerMinute || inSecond > guestCallsPerSecond {
			name, exceeded = "Guest attribute queries", true
		}
	}
	if !exceeded {
		return nil
	}
	s.traffic.Throttled++
	return refuse(http.StatusForbidden, "rateLimitExceeded", "Quota exceeded for quota metric '%s' and limit '%[1]s per minute'.", name)
}

// countRecent adds a call, and returns how many the last period has had.
func (s *Simulator) countRecent(key string, period time.Duration) int {
	now, calls := time.Now(), s.recent[key]
	oldest, _ := slices.BinarySearchFunc(calls, now.Add(-period+1), time.Time.Compare)
	s.recent[key] = append(calls[oldest:], now)
	return len(s.recent[key])
}
