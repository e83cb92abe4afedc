package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/config"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// ownPolicy is the policy of a root that a server makes for itself.
func ownPolicy(settings *config.Settings) string {
	const text = "permit (principal, action, resource) unless { principal == Actor::%q };\n"
	return fmt.Sprintf(text, settings.MetricsActor)
}

// stateOrEmpty returns the empty state if store holds no root.
func stateOrEmpty(ctx context.Context, store storage.Store) (*cluster.State, error) {
	c, err := cluster.Open(ctx, store)
	if errors.Is(err, cluster.ErrNoRoot) {
		return &cluster.State{}, nil
	}
	if err != nil {
		return nil, err
	}
	return c.State(ctx)
}

// prepareRoot does what Options.Init asks. It leaves a root that has had a deployment as it is.
func (s *Server) prepareRoot(ctx context.Context, options Options) error {
	store, err := options.Connect(ctx, options.Root)
	if err != nil {
		return err
	}
	state, err := stateOrEmpty(ctx, store)
	if err != nil {
		return err
	}
	if state.Deployment == "" && !state.Standalone {
		request := contract.DeploymentRequest{Policy: ownPolicy(options.Settings)}
		if _, err := cluster.Apply(ctx, store, ownActor, request); err != nil {
			return err
		}
	}
	if options.Settings.HasTokens() {
		return nil
	}
	return s.useOwnToken(ctx, options)
}
