package api

import (
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/operations"
)

// finishedAs is operationAs for a form that only a finished operation has.
func finishedAs[T any](s *server, form func(operations.Finished) T) handler {
	return operationAs(s, func(op *contract.Operation) (none T, _ error) {
		finished, err := operations.AsFinished(op)
		if err != nil {
			return none, err
		}
		return form(finished), nil
	})
}

// operationAs serves a method that reads an operation as one of the protocol's types.
func operationAs[T any](s *server, form func(*contract.Operation) (T, error)) handler {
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
		return c.result(form(answer.Operation))
	}
}
