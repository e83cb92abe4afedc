package api

import (
	"context"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/operations"
)

// maxDeploymentBytes bounds a deployment, which holds every schema of a cluster.
const maxDeploymentBytes = contract.MaxDocumentBytes

func (s *server) listGraphs(c *call) error {
	var list contract.GraphList
	for _, name := range c.state.Names() {
		if c.state.Policy.PermitsAny(c.actor, name) {
			list.Graphs = append(list.Graphs, contract.GraphInfo{GraphID: name, Attached: c.state.Catalogs[name].Name != ""})
		}
	}
	return c.result(list, nil)
}

func (s *server) deploy(c *call) error {
	if s.Operations.Draining() {
		return operations.ErrDraining
	}
	if err := c.require(access.ConfigManage); err != nil {
		return err
	}
	if err := c.read(maxDeploymentBytes); err != nil {
		return err
	}
	var body contract.DeploymentRequest
	if err := c.decode(&body); err != nil {
		return err
	}
	// An outstanding deployment blocks every submission, so it outlives a caller who hangs up.
	return c.result(s.Cluster.Apply(context.WithoutCancel(c.ctx), c.actor, body))
}
