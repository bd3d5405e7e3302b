package gce

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/kube-up/kube-up/internal/cloud"
	"github.com/kube-up/kube-up/pkg/config"
)

type findings = []cloud.Finding

func passed(name, format string, args ...any) findings {
	return findings{{Name: name, Detail: fmt.Sprintf(format, args...), OK: true}}
}

func warned(name, detail, remedy string) findings {
	return findings{{Name: name, Detail: detail, Remedy: remedy, OK: true}}
}

func failed(name, detail, remedy string) findings {
	return findings{{Name: name, Detail: detail, Remedy: remedy}}
}

// diagnosis is one run of the checks. It only reads.
type diagnosis struct {
	*Provider
	*layout
}

// Check implements cloud.Provider.
func (p *Provider) Check(ctx context.Context, plan cloud.Plan) error {
	return cloud.Verdict(ctx, p.Diagnose(ctx, plan))
}

// Diagnose implements cloud.Diagnoser.
func (p *Provider) Diagnose(ctx context.Context, plan cloud.Plan) []cloud.Finding {
	l := newLayout(plan, p.project)
	if err := l.addMetadataFiles(plan.Files); err != nil {
		return failed("settings", err.Error(), "")
	}
	d := &diagnosis{p, l}
	reach := d.checkReach(ctx)
	if !reach.signedIn {
		return slices.Concat(reach.findings, d.checkSettings())
	}
	checks := []func(context.Context) findings{
		func(ctx context.Context) findings { return d.checkCaller(ctx, reach) }, d.checkConstraints,
	}
	if !reach.compute {
		rest := warned("project", "the zones, images, quotas, network and machines' account are not checked", "run this again once Compute Engine answers")
		return slices.Concat(reach.findings, d.checkSettings(), allAtOnce(ctx, checks...), rest)
	}
	if fitted, err := p.layout(ctx, plan); err != nil {
		reach.findings = append(reach.findings, failed("network", err.Error(), "")...)
	} else {
		d.layout = fitted
	}
	return slices.Concat(reach.findings, d.checkSettings(),
		allAtOnce(ctx, append(checks, d.checkMastersAccount, d.checkCatalogue, d.checkImages, d.checkRanges, d.checkRoom)...))
}

func allAtOnce(ctx context.Context, checks ...func(context.Context) findings) findings {
	found := make([]findings, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() { found[i] = check(ctx) })
	}
	running.Wait()
	return slices.Concat(found...)
}

// unanswered is the finding of a check whose call to Compute Engine failed.
func (d *diagnosis) unanswered(name string, err error) findings {
	if errors.Is(err, cloud.ErrDenied) {
		return warned(name, "not checked: "+statementOf(err), grant(d.project, caller, "roles/compute.viewer"))
	}
	return failed(name, err.Error(), "")
}

func (d *diagnosis) checkSettings() (found findings) {
	l := d.layout
	if err := errors.Join(l.validate(), checkPrograms(l)); err != nil {
		for line := range strings.Lines(err.Error()) {
			found = append(found, failed("settings", strings.TrimSpace(line), "")...)
		}
	}
	for _, scope := range l.scopes(config.Pool{Name: config.DefaultPool}) {
		if name := strings.TrimPrefix(scope, scopePrefix); strings.HasPrefix(name, "compute") || strings.HasPrefix(name, "cloud-platform") {
			found = append(found, warned("settings", fmt.Sprintf("with the scope %s, workers can read the cluster's keys", name),
				"give them a service account that lacks compute.healthChecks.get and .list")...)
		}
	}
	return found
}

// checkRoom finds resources of others under the names that the cluster needs, and whether the rest fits the quotas.
func (d *diagnosis) checkRoom(ctx context.Context) (found findings) {
	var mu sync.Mutex
	var absent []wanted
	err := each(ctx, d.everything(), func(ctx context.Context, w wanted) error {
		o, exists, err := d.find(ctx, w.ref)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case w.mark.Shared && err != nil:
			return nil
		case err == nil && !exists:
			absent = append(absent, w)
		case exists && !addedByHarness(o, d.prefix):
			if taken := w.mark.claim(o); taken != nil {
				found = append(found, failed("names", taken.Error(), "")...)
			}
		}
		return err
	})
	slices.SortFunc(found, func(a, b cloud.Finding) int { return strings.Compare(a.Detail, b.Detail) })
	if err != nil {
		return append(found, d.unanswered("names", err)...)
	}
	if found == nil {
		found = passed("names", "nothing else has the names of the prefix %s", d.prefix)
	}
	return append(found, d.checkQuotas(ctx, absent)...)
}
