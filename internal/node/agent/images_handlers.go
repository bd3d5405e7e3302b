//go:build linux

package agent

import (
	"context"
	"net/http"
	"time"
)

// imageChangeLimit guards against a containerd that hangs.
const imageChangeLimit = time.Hour

// outlastingCaller lets a machine finish a change whose driver was killed. A ctr that is killed may have moved a name
// that the list does not know, and leaves a lease that holds its content for a day.
func outlastingCaller(r *http.Request) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(r.Context()), imageChangeLimit)
}

func (a *agent) handleLoadImage(_ http.ResponseWriter, r *http.Request) (any, error) {
	ctx, cancel := outlastingCaller(r)
	defer cancel()
	return a.images.load(ctx, containerdImages{a.machine}, r.Body)
}

func (a *agent) handleOfferImages(_ http.ResponseWriter, r *http.Request) (any, error) {
	ctx, cancel := outlastingCaller(r)
	defer cancel()
	return a.images.takeOffer(ctx, containerdImages{a.machine}, r.Body)
}

func (a *agent) handleRemoveImages(w http.ResponseWriter, r *http.Request) (any, error) {
	names, err := decode[[]string](w, r, maxRequestSize)
	if err != nil {
		return nil, err
	}
	ctx, cancel := outlastingCaller(r)
	defer cancel()
	return nil, a.images.remove(ctx, containerdImages{a.machine}, names)
}

func (a *agent) handleListImages(_ http.ResponseWriter, r *http.Request) (any, error) {
	if r.FormValue("now") != "true" {
		if _, err := a.controlPlane.wait(r.Context()); err != nil {
			return nil, err
		}
	}
	if a.store.get().LacksImages {
		return nil, errLacksImages
	}
	return a.images.list()
}

func (a *agent) handleImage(w http.ResponseWriter, r *http.Request) (any, error) {
	return streamed{}, a.images.serveArchive(w, r, r.PathValue("digest"))
}

func (a *agent) handleBlob(w http.ResponseWriter, r *http.Request) (any, error) {
	http.ServeFile(w, r, a.images.blobPath(r.PathValue("digest")))
	return streamed{}, nil
}

func (a *agent) handleSyncImages(_ http.ResponseWriter, r *http.Request) (any, error) {
	ctx, cancel := outlastingCaller(r)
	defer cancel()
	return nil, a.syncImages(ctx)
}
