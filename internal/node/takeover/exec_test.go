//go:build linux

package takeover

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

const roleVariable = "TAKEOVER_TEST_ROLE"

// TestMain is also the program that the tests take over, and the one that they put in its place.
func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "old":
		syscall.CloseOnExec(3)
		syscall.CloseOnExec(4)
		fmt.Println("ready")
		_, _ = io.Copy(os.Stdout, os.Stdin)
	case "new":
		kept, _ := os.Readlink("/proc/self/fd/3")
		other, _ := os.Readlink("/proc/self/fd/4")
		fmt.Println(os.Getpid(), os.Args[1:], kept, other == kept)
	default:
		os.Exit(m.Run())
	}
}

func TestForceExec(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	held, err := os.Create(t.TempDir() + "/held")
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	old := exec.CommandContext(t.Context(), self)
	old.Env, old.ExtraFiles = []string{roleVariable + "=old"}, []*os.File{held, held}
	input, inputErr := old.StdinPipe()
	output, outputErr := old.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, old.Start()); err != nil {
		t.Fatal(err)
	}
	lines := bufio.NewReader(output)
	expect := func(want string) {
		t.Helper()
		if got, err := lines.ReadString('\n'); strings.TrimSpace(got) != want {
			t.Fatalf("the process said %q (%v), not %q", got, err, want)
		}
	}
	expect("ready")
	pid, env, replaced := old.Process.Pid, []string{roleVariable + "=new"}, 0

	for i := range 20 {
		if err := forceExec(pid, []string{"/absent"}, env, nil, func() { replaced++ }); !errors.Is(err, os.ErrNotExist) {
			t.Fatalf("a missing program gave %v", err)
		}
		if _, err := fmt.Fprintln(input, i); err != nil {
			t.Fatal(err)
		}
		expect(strconv.Itoa(i))
	}

	if err := forceExec(pid, []string{self, "one", "two"}, env, []int{3}, func() { replaced++ }); err != nil {
		t.Fatal(err)
	}
	expect(fmt.Sprint(pid, " [one two] ", held.Name(), " false"))
	if err := old.Wait(); err != nil || replaced != 1 {
		t.Errorf("the process was replaced %d times, and ended with %v", replaced, err)
	}
}
