package api

import (
	"reflect"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/coordination"
)

// coordinate serves a method of work items or lanes. The policy's decision
// depends on the tenant, so here the body is decoded before it is authorized.
func (s *server) coordinate(method contract.Method) handler {
	return func(c *call) error {
		if err := c.read(contract.MaxMethodBytes); err != nil {
			return err
		}
		request := reflect.New(method.Request).Interface()
		if err := c.decode(request); err != nil {
			return err
		}
		return c.result(s.Coordination.Call(c.ctx, coordination.Caller{Actor: c.actor, State: c.state, Graph: c.graph}, method, request))
	}
}
