package local

import (
	"context"
	"errors"
	"io/fs"
	"log"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/kube-up/kube-up/internal/cloud/local/machine"
	"github.com/kube-up/kube-up/internal/wire/layerstore"
)

// lending is where loans are put together, so that they reach a machine all at once.
func (f folder) lending() string { return f.path("lending") }

// withLending answers agents' requests for layers, and passes all others on. The answer holds no content, and the links
// go where only a machine's root can look.
func (f folder) withLending(current func() *inventory, others http.Handler) http.Handler {
	if err := os.RemoveAll(f.lending()); err != nil {
		log.Printf("clearing an earlier supervisor's loans: %v", err)
	}
	var turns sync.Map
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		item, isLoan := strings.CutPrefix(r.URL.Path, layerstore.LendPath)
		if !isLoan || r.Method != http.MethodPost {
			others.ServeHTTP(w, r)
			return
		}
		source, _ := netip.ParseAddrPort(r.RemoteAddr)
		machines := current().existing()
		at := slices.IndexFunc(machines, func(m *record) bool { return m.Address == source.Addr().Unmap() })
		if at < 0 || !layerstore.IsItem(item) {
			http.Error(w, "only machines may borrow, and only layers", http.StatusForbidden)
			return
		}
		turn, _ := turns.LoadOrStore(machines[at].Name, new(sync.Mutex))
		turn.(*sync.Mutex).Lock()
		defer turn.(*sync.Mutex).Unlock()
		if lent, err := f.lend(r.Context(), machines[at], item); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		} else if !lent {
			http.NotFound(w, r)
		}
	})
}

// lend links an item from the first master that has it into a machine's layerstore.Borrowed. A worker gets only what its
// own cluster has.
func (f folder) lend(ctx context.Context, to *record, item string) (lent bool, err error) {
	borrowed, err := openInImages(f.machine(to.Name), layerstore.Borrowed, unix.O_DIRECTORY)
	if err != nil {
		return false, err
	}
	defer borrowed.Close()
	lenders := f.masters
	if to.isMaster() {
		lenders = f.mastersInHome
	}
	pending := filepath.Join(f.lending(), to.Name)
	defer func() { _ = os.RemoveAll(pending) }()
	var failures error
	for _, master := range lenders() {
		if err := errors.Join(os.RemoveAll(pending), os.MkdirAll(pending, 0o700)); err != nil {
			return false, err
		}
		// Its master may be dropping the item, and the next may still have it.
		if err := linkItem(ctx, master, item, filepath.Join(pending, item)); err == nil {
			return true, os.NewSyscallError("rename", unix.Renameat(unix.AT_FDCWD, filepath.Join(pending, item), int(borrowed.Fd()), item))
		} else if !errors.Is(err, fs.ErrNotExist) {
			failures = errors.Join(failures, err)
		}
	}
	return false, failures
}

func linkItem(ctx context.Context, master machine.Dir, item, to string) error {
	images, err := openInImages(master, "", unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer images.Close()
	return layerstore.Link(ctx, filepath.Join(descriptorPath(images), item), to)
}
