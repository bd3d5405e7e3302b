package cli

import (
	"fmt"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kube-up/kube-up/test/compat"
)

func TestReleasedCommands(t *testing.T) {
	// As in run: cobra would adopt the flags that libraries have made global.
	pflag.CommandLine = pflag.NewFlagSet("", pflag.ContinueOnError)
	var promises []string
	for _, root := range []*cobra.Command{new(app).rootCommand(), new(app).deployerCommand()} {
		root.InitDefaultHelpCmd()
		root.InitDefaultCompletionCmd()
		promises = append(promises, promisesOf(root, root.Name())...)
	}
	compat.Check(t, "commands", promises)
}

// promisesOf lists a command, every flag that it takes, and the same for the commands below it.
func promisesOf(command *cobra.Command, path string) []string {
	command.InitDefaultHelpFlag()
	command.InitDefaultVersionFlag()
	promises := []string{path + ": command"}
	add := func(flag *pflag.Flag) {
		promises = append(promises, fmt.Sprintf("%s --%s: %s, default %q", path, flag.Name, flag.Value.Type(), flag.DefValue))
		if flag.NoOptDefVal != "" {
			promises[len(promises)-1] += fmt.Sprintf(", alone %q", flag.NoOptDefVal)
		}
		if flag.Shorthand != "" {
			promises = append(promises, fmt.Sprintf("%s -%s: --%s", path, flag.Shorthand, flag.Name))
		}
	}
	command.LocalFlags().VisitAll(add)
	command.InheritedFlags().VisitAll(add)
	for _, child := range command.Commands() {
		for _, name := range append([]string{child.Name()}, child.Aliases...) {
			promises = append(promises, promisesOf(child, path+" "+name)...)
		}
	}
	return promises
}
