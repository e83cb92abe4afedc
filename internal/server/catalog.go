package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/cluster"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/textfile"
)

// ownActor holds the token that a server makes for itself.
const ownActor = "operator"

// prepareCatalog makes all that the server of options.Catalog needs: a root that has it, and a token.
// It first tries the catalog, so that nothing is made for one that is named wrongly.
func (s *Server) prepareCatalog(ctx context.Context, options *Options) (name string, err error) {
	if _, err := options.Catalog.Client(ctx); err != nil {
		return "", err
	}
	if name, err = options.Catalog.Alias(); err != nil {
		return "", err
	}
	options.Root = cmp.Or(options.Root, "graphkeep-"+name)
	if err := attach(ctx, *options, name); err != nil {
		return "", err
	}
	if options.Settings.HasTokens() {
		return name, nil
	}
	return name, s.useOwnToken(ctx, *options)
}

// attach leaves a root that has had a deployment as it is.
func attach(ctx context.Context, options Options, name string) error {
	store, err := options.Connect(ctx, options.Root)
	if err != nil {
		return err
	}
	state, err := stateOrEmpty(ctx, store)
	if err != nil {
		return err
	}
	switch _, isAttached := state.Catalogs[name]; {
	case isAttached:
		return nil
	case state.Deployment != "" || state.Standalone:
		return fault.Conflict("the root has no catalog %q; add it under catalogs in its cluster file, or choose another --root", name)
	}
	policy := ownPolicy(options.Settings)
	request := contract.DeploymentRequest{Catalogs: []contract.CatalogDeclaration{{Name: name}}, Policy: policy}
	_, err = cluster.Apply(ctx, store, ownActor, request)
	return err
}

// useOwnToken keeps the token in the state directory, so that it lasts from one start to the next.
func (s *Server) useOwnToken(ctx context.Context, options Options) error {
	store, err := options.Connect(ctx, options.Root)
	if err != nil {
		return err
	}
	directory := cmp.Or(options.Embedded.StateDir, store.Location("state"))
	if strings.Contains(directory, "://") {
		return ErrStateDirNotLocal
	}
	s.TokenFile = filepath.Join(directory, "token")
	token, err := textfile.Read(s.TokenFile)
	if token = strings.TrimSpace(token); errors.Is(err, fs.ErrNotExist) || err == nil && token == "" {
		token = rand.Text()
		err = errors.Join(os.MkdirAll(directory, 0o700), os.WriteFile(s.TokenFile, []byte(token+"\n"), 0o600))
	}
	if err != nil {
		return fmt.Errorf("keep the server's token: %w", err)
	}
	return options.Settings.UseToken(ownActor, token)
}
