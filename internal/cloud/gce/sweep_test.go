//go:build extended

package gce

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/kube-up/kube-up/test/gcesim"
)

// moment is a call within one step of a cluster's life.
type moment struct {
	step int
	gcesim.Call
}

// general makes a call comparable with the same one in another run.
func general(call gcesim.Call) gcesim.Call {
	call.Path = randomSuffix.ReplaceAllString(call.Path, "$1$3-*")
	return call
}

// lifeAt runs life up to its step last, and calls strike the first time that each call is made in each step.
func lifeAt(p *project, last int, strike func(moment) gcesim.Fault, after func(step func() error, err error)) []string {
	return life(p, func(index int, step func() error) bool {
		seen := map[gcesim.Call]bool{}
		p.Inject(func(call gcesim.Call) gcesim.Fault {
			if call = general(call); seen[call] {
				return gcesim.NoFault
			}
			seen[call] = true
			return strike(moment{index, call})
		})
		err := step()
		p.Inject(nil)
		after(step, err)
		return index < last
	})
}

func allMoments(t *testing.T) (moments []moment, held []string) {
	seen := map[moment]bool{}
	held = lifeAt(newProject(t), math.MaxInt, func(m moment) gcesim.Fault {
		seen[m] = true
		return gcesim.NoFault
	}, func(_ func() error, err error) { must(t, err) })
	t.Logf("%d calls", len(seen))
	return slices.SortedFunc(maps.Keys(seen), func(a, b moment) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }), held
}

// until returns what the project should have held up to the moment's step.
func (m moment) until(held []string) []string { return held[:min(m.step+1, len(held))] }

func TestEachCallInTurn(t *testing.T) {
	moments, want := allMoments(t)
	for _, target := range moments {
		faults := []gcesim.Fault{gcesim.Unavailable, gcesim.LoseReply}
		if !changesNothing(target.Call) && strings.HasPrefix(target.Method, "compute.") {
			faults = append(faults, gcesim.FailOperation)
		}
		for _, fault := range faults {
			t.Run(fmt.Sprint(target, fault), func(t *testing.T) {
				t.Parallel()
				wantSame(t, "project", lifeAt(newProject(t), target.step, func(m moment) gcesim.Fault {
					if m == target {
						return fault
					}
					return gcesim.NoFault
				}, func(_ func() error, err error) { must(t, err) }), target.until(want))
			})
		}
	}
}

// TestInterruptedAtEachChange stops the driver just as Google accepts a change, and runs the command again.
func TestInterruptedAtEachChange(t *testing.T) {
	moments, want := allMoments(t)
	for _, target := range slices.DeleteFunc(moments, func(m moment) bool { return changesNothing(m.Call) }) {
		t.Run(fmt.Sprint(target), func(t *testing.T) {
			t.Parallel()
			p := newProject(t)
			whole := p.ctx
			var interrupt context.CancelFunc
			p.ctx, interrupt = context.WithCancel(whole)
			defer interrupt()
			wantSame(t, "project", lifeAt(p, target.step, func(m moment) gcesim.Fault {
				if m != target {
					return gcesim.NoFault
				}
				interrupt()
				return gcesim.LoseReply
			}, func(step func() error, err error) {
				if p.ctx.Err() != nil {
					p.ctx = whole
					err = step()
				}
				must(t, err)
			}), target.until(want))
		})
	}
}
