//go:build !slim

package embedded

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/log"
)

// The setting's default depends on the environment, so the test gives it the default that it has for users.
func TestTheVersionCheckIsOffWhateverTheEnvironment(t *testing.T) {
	enabled := dynamicconfig.EnableServerVersionCheck.WithDefault(true)
	require.True(t, enabled.Get(dynamicconfig.NewNoopCollection())())
	require.False(t, enabled.Get(dynamicconfig.NewCollection(dynamicSettings, log.NewNoopLogger()))())
}
