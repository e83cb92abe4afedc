package api

import (
	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
)

func (s *server) session(c *call) error {
	session := contract.Session{Actor: c.actor, Operations: s.Settings.OperationRoutes && s.Cluster.Record != nil}
	for _, name := range c.state.Names() {
		grants := contract.GraphGrants{GraphID: name, Attached: c.state.Catalogs[name].Name != ""}
		for _, action := range []access.Action{access.Read, access.Maintain, access.Reclaim} {
			request := access.Request{Actor: c.actor, Action: action, Graph: name}
			if !c.state.Policy.PermitsSome(request) {
				continue
			}
			grants.Actions = append(grants.Actions, string(action))
			if c.state.Policy.Permits(request) {
				grants.WholeActions = append(grants.WholeActions, string(action))
			}
			if action != access.Read {
				session.WorkflowsURL = s.WorkflowsURL
			}
		}
		if grants.Actions != nil {
			session.Graphs = append(session.Graphs, grants)
		}
	}
	return c.result(session, nil)
}
