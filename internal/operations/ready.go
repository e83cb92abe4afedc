package operations

import (
	"context"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/storage"
)

// Ready says why this process cannot do its work, if it cannot.
func (s *Service) Ready(ctx context.Context) error {
	if s.Draining() {
		return ErrDraining
	}
	if _, err := s.Cluster.State(ctx); err != nil {
		return fault.Because(fault.Unavailable("storage cannot be read"), err)
	}
	if err := storage.CheckRoomOf(s.Cluster.Store); err != nil {
		return fault.Because(fault.Unavailable("storage cannot be written"), err)
	}
	if s.Runner == nil {
		return nil
	}
	if _, err := s.Cluster.Record.Read(ctx); err != nil {
		return fault.Unavailable("%s", fault.Public(err).Message)
	}
	if err := s.Runner.Ready(ctx); err != nil {
		return fault.Because(fault.Unavailable("Temporal cannot be reached"), err)
	}
	return s.checkStamp(ctx)
}
