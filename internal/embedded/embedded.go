// Package embedded runs a Temporal server on SQLite, and its web UI, inside the
// process. It is the only package that imports them. The build tag slim leaves them out.
package embedded

import (
	"errors"
	"log/slog"
	"slices"
)

// Namespace is the embedded server's one namespace.
const Namespace = "default"

// NoUI is the UIBind that turns the web UI off.
const NoUI = "off"

// Options says where the server keeps its database and listens. A port of 0 is any free one.
type Options struct {
	StateDir string
	Bind     string
	// UIBind may be NoUI.
	UIBind string
	// Keywords are the search attributes of a new database.
	Keywords []string
	Log      *slog.Logger
}

// Server is a running Temporal with its web UI.
type Server struct {
	// Address and UIAddress are host and port. The second is empty with NoUI.
	Address, UIAddress string

	stops []func() error
}

// Stop shuts the server down.
func (s *Server) Stop() error {
	var err error
	for _, stop := range slices.Backward(s.stops) {
		err = errors.Join(err, stop())
	}
	return err
}
