package elevate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/internal/driver/state"
	"github.com/kube-up/kube-up/internal/wire/stream"
	"github.com/kube-up/kube-up/pkg/config"
)

func TestPrivilegedSideTakesOnlySettings(t *testing.T) {
	environ := []string{"KUBE_UP_HOME=/theirs", "https_proxy=p", "LD_PRELOAD=x"}
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		t.Setenv(name, "")
	}
	Define("environ", func(context.Context, int, stream.IO) (string, error) {
		return os.ExpandEnv("$KUBE_UP_HOME,$https_proxy,$LD_PRELOAD"), nil
	})
	out, err := serveCall(t.Context(), call{Operation: "environ", Request: []byte("0"), Environ: environ}, stream.IO{})
	if err != nil || string(out.(outcome).Result) != `"/theirs,p,"` {
		t.Errorf("got %v and %v", out, err)
	}
}

func TestErrorsKeepTheirKind(t *testing.T) {
	problems, notFound := config.Problems{{Setting: "name", Message: "bad"}}, &state.NotFoundError{Message: "none"}
	for _, test := range []struct {
		err  error
		want any
	}{{problems, outcome{Problems: problems}}, {notFound, outcome{NotFound: notFound}}, {errors.New("other"), nil}} {
		Define("fail", func(context.Context, int, stream.IO) (int, error) { return 0, fmt.Errorf("step: %w", test.err) })
		out, err := serveCall(t.Context(), call{Operation: "fail", Request: []byte("0")}, stream.IO{})
		if !reflect.DeepEqual(out, test.want) || (err != nil) != (test.want == nil) {
			t.Errorf("%v became %v and %v", test.err, out, err)
		}
	}
	if _, err := serveCall(t.Context(), call{Operation: "future"}, stream.IO{}); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("an unknown operation gave %v", err)
	}
}
