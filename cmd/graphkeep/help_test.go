package main

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

func TestEveryCommandHasAnExample(t *testing.T) {
	t.Parallel()
	for commands := []*cobra.Command{new(app).root()}; len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		require.Contains(t, commands[0].Example, commands[0].CommandPath())
	}
}
