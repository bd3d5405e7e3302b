// Package report shows an operation's events to the user, and records them as a timeline.
package report

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/kube-up/kube-up/internal/base/progress"
)

const (
	redrawPeriod = 100 * time.Millisecond
	// Off a terminal, a step says what it waits for after quietPeriod, and repeats itself every repeatPeriod.
	quietPeriod  = 2 * time.Second
	repeatPeriod = 30 * time.Second
	clearLine    = "\r\x1b[K"
)

// Printer shows each step, its time and what it waits for: on a terminal with one live line, elsewhere in plain lines.
type Printer struct {
	out     io.Writer
	verbose bool
	// width is nil off a terminal.
	width func() int
	stop  chan struct{}

	mu      sync.Mutex
	running []*runningStep
	live    bool
}

type runningStep struct {
	name, waiting string
	began         time.Time
	told          bool
	toldAt        time.Time
}

// NewPrinter returns a Printer, which must be closed.
func NewPrinter(out io.Writer, verbose bool) *Printer {
	p := &Printer{out: out, verbose: verbose, stop: make(chan struct{})}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" && !verbose {
		p.width = func() int {
			width, _, _ := term.GetSize(int(file.Fd()))
			return cmp.Or(width, 80)
		}
	}
	go p.tick()
	return p
}

// Close ends the live line.
func (p *Printer) Close() {
	close(p.stop)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = nil
	p.erase()
}

// Show takes one event.
func (p *Printer) Show(event progress.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if event.Machine != "" {
		if p.verbose {
			p.linef("%s %s: %s %s %s", event.Time.Format("15:04:05.000"), event.Machine, event.Step, event.Kind, event.Message)
		}
		return
	}
	at := slices.IndexFunc(p.running, func(step *runningStep) bool { return step.name == event.Step })
	switch kind := event.Kind; kind {
	case progress.Started:
		p.running = append(p.running, &runningStep{name: event.Step, began: event.Time, toldAt: time.Now()})
		if p.verbose {
			p.linef("...  %s", event.Step)
		}
	case progress.Waiting:
		p.showWaiting(at, event)
	case progress.Finished, progress.Failed:
		if at >= 0 {
			p.linef("%s %s (%.1fs)", p.mark(kind), event.Step, event.Time.Sub(p.running[at].began).Seconds())
			p.running = slices.Delete(p.running, at, at+1)
		}
	case progress.Warning:
		p.linef("warning: %s", event.Message)
	case progress.Note:
		p.linef("%s", event.Message)
	case progress.Detail:
		if p.verbose {
			p.linef("     %s", event.Message)
		}
	}
}

func (p *Printer) showWaiting(at int, event progress.Event) {
	if at < 0 {
		p.linef("Waiting for %s", event.Message)
		return
	}
	step := p.running[at]
	if step.waiting, step.told = strings.Join(strings.Fields(event.Message), " "), false; p.verbose {
		p.tell(step)
	}
}

func (p *Printer) mark(kind progress.Kind) string {
	marks := map[progress.Kind][2]string{progress.Finished: {"ok  ", "✓"}, progress.Failed: {"FAIL", "✗"}}[kind]
	if p.width != nil {
		return marks[1]
	}
	return marks[0]
}

func (s *runningStep) String() string {
	text := fmt.Sprintf("%s (%.1fs)", s.name, time.Since(s.began).Seconds())
	if s.waiting != "" {
		text += ": " + s.waiting
	}
	return text
}

func (p *Printer) tell(step *runningStep) {
	p.linef("...  %s", step)
	step.told, step.toldAt = true, time.Now()
}

func (p *Printer) tick() {
	ticker := time.NewTicker(redrawPeriod)
	defer ticker.Stop()
	for frame := 0; ; frame++ {
		select {
		case <-p.stop:
			return
		case <-ticker.C:
			p.redraw(frame)
		}
	}
}

func (p *Printer) redraw(frame int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.width == nil {
		for _, step := range p.running {
			if silent := time.Since(step.toldAt); silent > repeatPeriod || silent > quietPeriod && !step.told {
				p.tell(step)
			}
		}
		return
	}
	if len(p.running) > 0 {
		spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
		line := []rune(fmt.Sprintf("%c %s", spinner[frame%len(spinner)], p.running[len(p.running)-1]))
		_, _ = io.WriteString(p.out, clearLine+string(line[:min(len(line), max(p.width()-1, 1))]))
		p.live = true
	}
}

func (p *Printer) erase() {
	if p.live {
		_, _ = io.WriteString(p.out, clearLine)
		p.live = false
	}
}

func (p *Printer) linef(format string, args ...any) {
	p.erase()
	_, _ = fmt.Fprintf(p.out, format+"\n", args...)
}
