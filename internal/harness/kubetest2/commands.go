package kubetest2

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/kube-up/kube-up/internal/harness/testrun"
)

// builtInTester runs its arguments. kube-up stands in for it where it is not installed.
const builtInTester = "exec"

// isFiller reports whether a word says nothing. Jobs put ; between their flags, and quote variables that are empty.
func isFiller(word string) bool { return word == ";" || word == "" }

// TesterArgs returns the words after the dash, whose place is as in pflag's ArgsLenAtDash.
func TesterArgs(words []string, dash int) ([]string, error) {
	if dash < 0 {
		dash = len(words)
	}
	for _, word := range words[:dash] {
		if !isFiller(word) {
			return nil, errors.New("the tester's arguments go after --, and " + word + " is before it")
		}
	}
	return words[dash:], nil
}

func (f *Flags) testerProgram() string { return "kubetest2-tester-" + f.Test }

// AddCommands gives a plan the tester and the commands around it, each with env added to its environment.
func (f *Flags) AddCommands(plan *testrun.Plan, args, env []string) error {
	command := func(args []string) *testrun.Command {
		if len(args) == 0 {
			return nil
		}
		return &testrun.Command{Args: args, Env: env}
	}
	plan.PreTest, plan.PostTest = command(expand(f.preTest, env)), command(expand(f.postTest, env))
	plan.TestUnreported = f.skipTestJUnitReport
	hasArgs := slices.ContainsFunc(args, func(word string) bool { return !isFiller(word) })
	switch path, err := exec.LookPath(f.testerProgram()); {
	case f.Test == "" && hasArgs:
		return errors.New("the arguments after -- are for a tester: choose one with --test")
	case f.Test == "":
	case err == nil:
		plan.Test = command(append([]string{path}, args...))
	case f.Test != builtInTester:
		// Obstacles has this.
		plan.Test = command(append([]string{f.testerProgram()}, args...))
	case !hasArgs:
		return fmt.Errorf("--test %s needs a command after --", builtInTester)
	default:
		plan.Test = command(expand(args, env))
	}
	return nil
}

// expand replaces $NAME and ${NAME} by what the command will see. As in kubetest2, a word with \$ in it only loses that backslash.
func expand(words, env []string) (expanded []string) {
	lookup := func(name string) string {
		for _, entry := range slices.Backward(env) {
			if value, found := strings.CutPrefix(entry, name+"="); found {
				return value
			}
		}
		return os.Getenv(name)
	}
	for _, word := range words {
		if literal := strings.ReplaceAll(word, `\$`, "$"); literal != word {
			expanded = append(expanded, literal)
		} else {
			expanded = append(expanded, os.Expand(word, lookup))
		}
	}
	return expanded
}
