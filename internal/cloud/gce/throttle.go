package gce

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// throttle keeps one program's calls to Compute Engine within the quotas that a project starts with: 1,500 a minute,
// and by a guess a third of that for lists of all zones and for waits. A refused call would count too.
type throttle struct {
	next         http.RoundTripper
	light, heavy *rate.Limiter
}

// newThrottle allows its sharers together, with the default pause, 20 and 6 calls a second after a burst.
func newThrottle(next http.RoundTripper, pause time.Duration, sharers int) throttle {
	share := func(interval time.Duration, burst int) *rate.Limiter {
		return rate.NewLimiter(rate.Every(interval*time.Duration(sharers)), burst/sharers)
	}
	return throttle{cmp.Or(next, http.DefaultTransport), share(pause/5, 250), share(pause*2/3, 120)}
}

func (t throttle) RoundTrip(request *http.Request) (*http.Response, error) {
	limiter := t.light
	if path := request.URL.Path; strings.Contains(path, "/aggregated/") || strings.HasSuffix(path, "/wait") {
		limiter = t.heavy
	}
	if err := sleep(request.Context(), limiter.Reserve().Delay()); err != nil {
		return nil, err
	}
	return t.next.RoundTrip(request)
}
