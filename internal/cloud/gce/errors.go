package gce

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"

	"golang.org/x/oauth2"
	"google.golang.org/api/googleapi"

	"github.com/kube-up/kube-up/internal/cloud"
)

const loginAdvice = "run `gcloud auth application-default login`, or name a key file in GOOGLE_APPLICATION_CREDENTIALS"

// failure is a refusal by Google: an HTTP error, a failed operation or a group's failed attempt.
type failure struct {
	status int
	// reason is spelt alreadyExists in an HTTP error, and RESOURCE_ALREADY_EXISTS in an operation.
	reason  string
	message string
}

func (f *failure) Error() string {
	if advice := f.advice(); advice != "" {
		return f.statement() + "; " + advice
	}
	return f.statement()
}

// statement is what Google said.
func (f *failure) statement() string {
	text := strings.TrimSpace(f.message)
	if text == "" {
		text = http.StatusText(f.status)
	}
	if f.reason != "" {
		text += " (" + f.reason + ")"
	}
	return text
}

// is reports whether the reason, in either spelling, holds one of the lower-case words.
func (f *failure) is(words ...string) bool {
	reason := strings.ToLower(strings.ReplaceAll(f.reason, "_", ""))
	for _, word := range words {
		if strings.Contains(reason, word) {
			return true
		}
	}
	return false
}

func (f *failure) rateLimited() bool {
	return f.status == http.StatusTooManyRequests || f.is("ratelimitexceeded", "rateexceeded")
}

// Is makes a refusal of the caller a cloud.ErrDenied.
func (f *failure) Is(target error) bool {
	return target == cloud.ErrDenied && f.status == http.StatusForbidden && !f.rateLimited() && !f.is("quotaexceeded")
}

func (f *failure) apiDisabled() bool { return f.is("accessnotconfigured", "servicedisabled") }

func (f *failure) advice() string {
	switch {
	case f.rateLimited():
		return ""
	case f.is("quotaexceeded"):
		return "ask for more quota in the Google Cloud console, or choose fewer or smaller machines; then run the command again"
	case f.is("resourcepoolexhausted", "stockout"):
		return "the zone is out of stock: try again later, or choose another machine type (NODE_SIZE, MASTER_SIZE) or zone (KUBE_GCE_ZONE)"
	case f.is("ipspaceexhausted"):
		return "the subnet is full: choose a wider NODE_IP_RANGE or CLUSTER_IP_RANGE"
	case f.apiDisabled():
		return "enable the API: gcloud services enable compute.googleapis.com storage.googleapis.com"
	case f.status == http.StatusUnauthorized:
		return loginAdvice
	case f.status == http.StatusForbidden || f.is("permission"):
		return "check the project's name, and give the account roles/compute.admin, roles/storage.admin and roles/iam.serviceAccountUser"
	}
	return ""
}

// normalize turns the SDK's HTTP errors into failures.
func normalize(err error) error {
	refusal, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return err
	}
	f := &failure{status: refusal.Code, message: refusal.Message}
	if len(refusal.Errors) > 0 {
		f.reason = refusal.Errors[0].Reason
	}
	return f
}

// statementOf leaves the general advice out of an error, for a caller that has better.
func statementOf(err error) string {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.statement()
	}
	return err.Error()
}

func refused(err error, status int, words ...string) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && (f.status == status || f.is(words...))
}

const noStatus = -1

func isNotFound(err error) bool { return refused(err, http.StatusNotFound, "notfound") }
func isConflict(err error) bool { return refused(err, http.StatusConflict, "alreadyexists") }
func isInUse(err error) bool    { return refused(err, noStatus, "inusebyanother") }
func isStale(err error) bool    { return refused(err, http.StatusPreconditionFailed) }

// How often a call is tried. With the default pause, these last about 4 seconds, 1 minute and 5 minutes.
const (
	attemptsOffline   = 5
	attemptsTransient = 9
	attemptsBusy      = 17
)

// exhausted is an error that has had all its attempts.
type exhausted struct{ error }

func (e exhausted) Unwrap() error { return e.error }

// attemptsFor says how many attempts a call that fails with err deserves.
func attemptsFor(err error) int {
	if has[exhausted](err) || has[*tls.CertificateVerificationError](err) {
		return 1
	}
	if f, ok := errors.AsType[*failure](err); ok {
		switch {
		case f.rateLimited(), f.is("notready"):
			return attemptsBusy
		case f.advice() != "":
			return 1
		case f.status >= http.StatusInternalServerError, f.status == http.StatusRequestTimeout, f.is("internalerror"):
			return attemptsTransient
		}
		return 1
	}
	if token, ok := errors.AsType[tokenError](err); ok {
		if reply, ok := errors.AsType[*oauth2.RetrieveError](err); ok && reply.Response.StatusCode >= http.StatusInternalServerError {
			return attemptsTransient
		}
		err = token.cause
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		return attemptsOffline
	}
	if has[net.Error](err) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return attemptsTransient
	}
	return 1
}

func has[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
