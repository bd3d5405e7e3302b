//go:build linux

package vms

import (
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// guestLimiter holds each machine to Google's limits on guest attributes: 10 queries a minute, and 3 a second.
type guestLimiter struct {
	mu sync.Mutex
	// queries holds the times of the last minute's, by the machine's address.
	queries  map[string][]time.Time
	overruns []string
	loseNext bool
}

// limit answers a write that it drops as if it had succeeded.
func (g *guestLimiter) limit(metadata http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		machine, _, _ := net.SplitHostPort(r.RemoteAddr)
		if !strings.Contains(r.URL.Path, "/guest-attributes") || g.admit(machine, time.Now()) {
			metadata.ServeHTTP(w, r)
		} else if r.Method != http.MethodPut {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}
}

func (g *guestLimiter) admit(machine string, now time.Time) bool {
	const perMinute, perSecond = 10, 3
	g.mu.Lock()
	defer g.mu.Unlock()
	earlier, known := g.queries[machine]
	earlier = slices.DeleteFunc(earlier, func(at time.Time) bool { return now.Sub(at) >= time.Minute })
	g.queries[machine] = append(earlier, now)
	if count := len(earlier); count >= perMinute || count >= perSecond && now.Sub(earlier[count-perSecond]) < time.Second {
		g.overruns = append(g.overruns, machine)
		return false
	}
	if g.loseNext && !known {
		g.loseNext = false
		return false
	}
	return true
}

// LoseFirstGuestWrite drops the first guest attribute that the next new machine writes.
func (g *guestLimiter) LoseFirstGuestWrite() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.loseNext = true
}

// GuestOverruns returns a machine's address for each of its queries that went beyond the limits.
func (g *guestLimiter) GuestOverruns() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.overruns)
}
