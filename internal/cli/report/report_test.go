package report

import (
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-up/kube-up/internal/base/progress"
)

func TestPlainLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		p := NewPrinter(&out, false)
		show := func(kind, step, message string) {
			p.Show(progress.Event{Time: time.Now(), Kind: progress.Kind(kind), Step: step, Message: message})
		}
		show("started", "Quick", "")
		show("waiting", "Quick", "nothing worth a line")
		time.Sleep(time.Second)
		show("finished", "Quick", "")
		show("started", "Slow", "")
		show("waiting", "Slow", "etcd\n to start")
		show("detail", "Slow", "only for -v")
		p.Show(progress.Event{Kind: "warning", Machine: "m", Message: "only for -v"})
		time.Sleep(10 * time.Second)
		show("warning", "", "100% full")
		show("failed", "Slow", "")
		p.Close()
		if want := "ok   Quick (1.0s)\n...  Slow (2.1s): etcd to start\nwarning: 100% full\nFAIL Slow (10.0s)\n"; out.String() != want {
			t.Errorf("got\n%s", &out)
		}
	})
}

func TestLiveLineFitsAndIsErased(t *testing.T) {
	var out strings.Builder
	p := &Printer{out: &out, width: func() int { return 10 }}
	p.Show(progress.Event{Kind: "started", Step: "Start the machines"})
	p.redraw(0)
	p.Show(progress.Event{Kind: "finished", Step: "Start the machines"})
	if want := clearLine + "⠋ Start t" + clearLine + "✓ Start the machines (0.0s)\n"; out.String() != want {
		t.Errorf("got %q", &out)
	}
}

func TestTimelinePutsOverlappingStepsInLanes(t *testing.T) {
	var trace Trace
	add := func(at int64, machine, kind, step, message string) {
		trace.Add(progress.Event{Time: time.UnixMicro(at), Machine: machine, Kind: progress.Kind(kind), Step: step, Message: message})
	}
	add(0, "", "started", "a", "")
	add(1, "", "started", "b", "")
	add(5, "", "finished", "a", "")
	add(9, "", "failed", "b", "why")
	add(2, "m", "started", "a", "")
	add(3, "m", "finished", "a", "")
	want := []traceEvent{
		{Name: "process_name", Phase: "M", Process: 1, Args: map[string]string{"name": "driver"}},
		{Name: "a", Phase: "X", Duration: 5, Process: 1},
		{Name: "b", Phase: "X", Time: 1, Duration: 8, Process: 1, Thread: 1, Args: map[string]string{"error": "why"}},
		{Name: "process_name", Phase: "M", Process: 2, Args: map[string]string{"name": "m"}},
		{Name: "a", Phase: "X", Time: 2, Duration: 1, Process: 2},
	}
	if got := trace.timeline(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}
