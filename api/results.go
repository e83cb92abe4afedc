package api

import (
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/operations"
)

// finishedAs serves a method that reads a finished operation as one of the protocol's types.
func finishedAs[T any](s *server, form func(operations.Finished) T) handler {
	return func(c *call) error {
		if err := c.read(contract.MaxMethodBytes); err != nil {
			return err
		}
		scope, err := s.scope(c)
		if err != nil {
			return err
		}
		var body contract.GetOperationRequest
		if err := c.decode(&body); err != nil {
			return err
		}
		answer, err := s.Operations.Lookup(c.ctx, scope, body.OperationID)
		if err != nil {
			return err
		}
		finished, err := operations.AsFinished(answer.Operation)
		if err != nil {
			return err
		}
		return c.result(form(finished), nil)
	}
}
