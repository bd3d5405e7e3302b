package components

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/base/kubeversion"
	"github.com/kube-up/kube-up/internal/base/progress"
)

// UnknownVersion is the error of a Kubernetes that the allowed sources do not have.
type UnknownVersion struct{ message string }

func (e *UnknownVersion) Error() string { return e.message }

// Resolve returns the full version that a version or a name stands for. A pinned minor version needs no network.
func Resolve(ctx context.Context, options Options, text string) (string, error) {
	f := newFetcher(options, options.machines())
	if text == kubeversion.Default {
		if text = options.Default; text == "" {
			return f.readyMade(func(c component) bool { return f.published(ctx, c) }), ctx.Err()
		}
	}
	name, ok := kubeversion.ParseName(text)
	if !ok {
		return parseVersion(text)
	}
	pin, pinned := name.Pin()
	mayAsk := slices.Contains(options.Sources, SourceOfficial)
	if pinned && (name.Bare || !mayAsk) {
		return pin.Version, nil
	}
	if !mayAsk {
		return "", f.unknown("only the source %s knows what %s is, and KUBE_UP_SOURCES leaves it out", SourceOfficial, text)
	}
	version, err := readMarker(ctx, options, name.Marker)
	switch {
	case err == nil || ctx.Err() != nil:
		return version, err
	case pinned:
		progress.Warnf(ctx, "taking the pinned Kubernetes %s for %s: %v", pin.Version, text, err)
		return pin.Version, nil
	case errors.Is(err, errNotPublished):
		return "", f.unknown("there is no Kubernetes %s: %v", text, err)
	}
	return "", fmt.Errorf("asking what Kubernetes %s is: %w", text, err)
}

// LikelyDefault returns the default Kubernetes without asking a server: it takes official downloads to be in reach.
func LikelyDefault(options Options) string {
	return cmp.Or(options.Default, newFetcher(options, options.machines()).readyMade(func(component) bool { return true }))
}

// readyMade returns the newest pinned release that needs no compiling. If all do, it may as well be the newest.
func (f *fetcher) readyMade(published func(component) bool) string {
	// Nothing says what the user's own server holds, so its default must not move with the network or the cache.
	if isOwnServer(f.options.ReleaseURL) {
		return kubeversion.Baseline()
	}
	for _, pin := range kubeversion.Pins() {
		c := kubernetes(pin.Version, f.platform, f.options.ReleaseURL)
		if f.cached(&request{component: c}) || f.offers(SourceConda, c) || f.offers(SourceOfficial, c) && published(c) {
			return pin.Version
		}
	}
	if slices.Contains(f.options.Sources, SourceGo) {
		return kubeversion.Pins()[0].Version
	}
	return kubeversion.Baseline()
}

func (f *fetcher) published(ctx context.Context, c component) bool {
	_, err := f.sources[SourceOfficial].(*official).checksum(ctx, c.downloads[0])
	if err != nil {
		progress.Detailf(ctx, "%s cannot be the default: %v", c, err)
	}
	return err == nil
}

// pinnedInReach lists the pinned releases that the cache or an allowed source has.
func (f *fetcher) pinnedInReach() (versions []string) {
	for _, pin := range kubeversion.Pins() {
		c := kubernetes(pin.Version, f.platform, f.options.ReleaseURL)
		if len(f.sourcesOf(c)) > 0 || f.cached(&request{component: c}) {
			versions = append(versions, pin.Version)
		}
	}
	return versions
}

// unknown adds the versions that can be had to the reason why another cannot.
func (f *fetcher) unknown(format string, args ...any) error {
	remedy := "KUBE_UP_SOURCES allows no source of Kubernetes: add one, or give a build of your own"
	if versions := f.pinnedInReach(); len(versions) > 0 {
		remedy = "These can be had: " + strings.Join(versions, ", ")
	}
	return &UnknownVersion{fmt.Sprintf(format, args...) + "\n" + remedy}
}

// obtainDoubtful gets a Kubernetes that may not exist, so that it is refused before anything else is fetched.
// It leaves alone one that is known to be in reach.
func (f *fetcher) obtainDoubtful(ctx context.Context, c component) ([]blob, error) {
	_, pinned := kubeversion.PinOf(c.version)
	if c.ownServer != "" || pinned && (len(f.sourcesOf(c)) > 0 || len(f.options.Sources) == 0) {
		return nil, nil
	}
	blobs, err := f.obtain(ctx, []component{c})
	if failure, ok := errors.AsType[*exhaustedError](err); ok && !failure.inconclusive {
		return nil, f.unknown("no allowed source has Kubernetes %s for %s%s", c.version, f.platform, failure.reasons)
	}
	return blobs, err
}
