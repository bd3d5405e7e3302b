//go:build linux

package machine

import (
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// A bay keeps devices open for exactly as long as a machine runs, whatever becomes of the supervisor. It is a socket
// of the machine's PID 1 that is connected to itself, and the open files travel in a message that nobody reads.
type bay int

const (
	// bayFD is above what the Go runtime has opened by the time of machine-init.
	bayFD   = 100
	bayName = "@kube-up-bay"
	// bayRoom is the most files that Linux lets a message have.
	bayRoom = 253
)

// manifest is a message's text. Only the oldest message counts, so dropping it is what makes a change.
type manifest struct {
	ID uint64
	// Names are in the order of the message's files.
	Names []string
	// Numbers are those of the devices, by name.
	Numbers map[string]uint64
}

// makeBay leaves one open across the exec.
func makeBay() error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	address := &unix.SockaddrUnix{Name: bayName}
	return errors.Join(unix.Bind(fd, address), unix.Connect(fd, address), unix.Dup3(fd, bayFD, 0))
}

// openBay is false for a machine that is off, one that an earlier release booted, or a host that forbids ptrace.
func (d Dir) openBay() (bay, bool) {
	holder, running := d.Running()
	if !running {
		return 0, false
	}
	process, err := holder.open()
	if err != nil {
		return 0, false
	}
	defer unix.Close(process)
	fd, err := unix.PidfdGetfd(process, bayFD, 0)
	if err != nil {
		return 0, false
	}
	address, _ := unix.Getsockname(fd)
	if named, ok := address.(*unix.SockaddrUnix); !ok || named.Name != bayName {
		_ = unix.Close(fd)
		return 0, false
	}
	return bay(fd), true
}

// Hold keeps a device open until the machine is off, in place of any other of that name, and reports whether it
// could. Calls of Hold and LetGo must take turns.
func (d Dir) Hold(name string, device *os.File) bool {
	b, found := d.openBay()
	if !found {
		return false
	}
	defer unix.Close(int(b))
	return b.put(name, device) == nil
}

// LetGo undoes Hold.
func (d Dir) LetGo(name string) error {
	b, found := d.openBay()
	if !found {
		return nil
	}
	defer unix.Close(int(b))
	return b.put(name, nil)
}

// put gives a name a device, or none.
func (b bay) put(name string, device *os.File) error {
	var stat unix.Stat_t
	if device != nil {
		if err := unix.Fstat(int(device.Fd()), &stat); err != nil {
			return err
		}
	}
	if now, _, err := b.peek(0); err != nil || now.Numbers[name] == stat.Rdev {
		return err
	}
	now, fds, err := b.peek(bayRoom)
	defer func() {
		for _, fd := range fds {
			_ = unix.Close(fd)
		}
	}()
	if err != nil {
		return err
	}
	next, kept := manifest{ID: rand.Uint64(), Numbers: map[string]uint64{}}, slices.Clone(fds)
	maps.Copy(next.Numbers, now.Numbers)
	delete(next.Numbers, name)
	if at := slices.Index(now.Names, name); at >= 0 {
		now.Names, kept = slices.Delete(now.Names, at, at+1), slices.Delete(kept, at, at+1)
	}
	if next.Names = now.Names; device != nil {
		next.Names, kept, next.Numbers[name] = append(next.Names, name), append(kept, int(device.Fd())), stat.Rdev
	}
	return b.replace(next, kept)
}

// peek reads the oldest message, if there is one. With room for them, it also opens its files.
func (b bay) peek(room int) (m manifest, fds []int, err error) {
	size, _, err := unix.Recvfrom(int(b), nil, unix.MSG_PEEK|unix.MSG_TRUNC)
	if errors.Is(err, unix.EAGAIN) {
		return m, nil, nil
	} else if err != nil {
		return m, nil, err
	}
	text, rights := make([]byte, size), make([]byte, unix.CmsgSpace(4*room))
	_, used, _, _, err := unix.Recvmsg(int(b), text, rights, unix.MSG_PEEK|unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return m, nil, err
	}
	if messages, _ := unix.ParseSocketControlMessage(rights[:used]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	if err = json.Unmarshal(text, &m); err == nil && room > 0 && len(fds) != len(m.Names) {
		err = unix.EMFILE
	}
	return m, fds, err
}

// replace sends before it drops, so that no device is closed for a moment.
func (b bay) replace(next manifest, fds []int) error {
	text, err := json.Marshal(next)
	if err == nil {
		err = unix.Sendmsg(int(b), text, unix.UnixRights(fds...), nil, 0)
	}
	for err == nil {
		var oldest manifest
		if oldest, _, err = b.peek(0); err != nil || oldest.ID == next.ID {
			break
		}
		_, _, err = unix.Recvfrom(int(b), nil, 0)
	}
	return err
}
