package api

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/dataset"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/maintenance"
)

func (s *server) status(c *call) error {
	if err := c.requireSome(access.Read); err != nil {
		return err
	}
	status, err := maintenance.Status(c.ctx, c.site.Warehouse(""), s.Settings.Optimize, false)
	if err != nil {
		return err
	}
	hidden := c.hidden()
	status.Tables = slices.DeleteFunc(status.Tables, func(t contract.TableStatus) bool { return hidden(t.TypeKey) })
	return c.result(dataset.WithVersion(c.ctx, c.site.Graph, status))
}

func (s *server) verify(c *call) error {
	var body contract.VerifyRequest
	if err := c.accept(access.Read, &body); err != nil {
		return err
	}
	if err := c.requireTables(access.Read, body.Tables); err != nil {
		return err
	}
	return c.result(maintenance.Verify(c.ctx, c.site.Warehouse(""), body, s.Log))
}

func (s *server) commits(c *call) error {
	if err := c.requireSome(access.Read); err != nil {
		return err
	}
	var query contract.LogQuery
	if err := c.query(&query); err != nil {
		return err
	}
	log, err := dataset.Log(c.ctx, c.graph, query)
	hidden := c.hidden()
	for _, commit := range log.Commits {
		if commit.Changed != nil {
			commit.Changed.Tables = slices.DeleteFunc(commit.Changed.Tables, hidden)
		}
	}
	return c.result(log, err)
}

func (s *server) delete(c *call) error {
	var body contract.DeleteRequest
	if err := c.accept(access.Change, &body); err != nil {
		return err
	}
	if err := c.requireKeys(access.Change, body.Table); err != nil {
		return err
	}
	return c.result(dataset.Delete(c.ctx, c.graph, c.actor, body))
}

func (s *server) rollback(c *call) error {
	rollback := dataset.Rollback{Actor: c.actor, Authorize: c.mayChange}
	if err := c.accept(access.Change, &rollback.Request); err != nil {
		return err
	}
	if err := c.mayChange(rollback.Request.Tables...); err != nil {
		return err
	}
	return c.result(rollback.Run(c.ctx, c.graph))
}

func (s *server) schema(c *call) error {
	if err := c.requireSome(access.Read); err != nil {
		return err
	}
	schema, err := dataset.Schema(c.ctx, c.graph)
	hidden := c.hidden()
	schema.Types = slices.DeleteFunc(schema.Types, func(t contract.TypeDeclaration) bool { return hidden(t.TypeKey) })
	return c.result(schema, err)
}

func (s *server) get(c *call) error {
	var body contract.GetRequest
	if err := c.accept(access.Read, &body); err != nil {
		return err
	}
	if err := c.requireKeys(access.Read, body.Table); err != nil {
		return err
	}
	line, err := dataset.Get(c.ctx, c.graph, body)
	if err == nil {
		c.gin.Data(http.StatusOK, jsonType, line)
	}
	return err
}

func (s *server) neighbors(c *call) error {
	var body contract.NeighborsRequest
	if err := c.accept(access.Read, &body); err != nil {
		return err
	}
	if err := c.requireKeys(access.Read, body.Table); err != nil {
		return err
	}
	return c.result(dataset.Neighbors(c.ctx, c.graph, body))
}

func (s *server) export(c *call) error {
	var body contract.ExportRequest
	if err := c.accept(access.Export, &body); err != nil {
		return err
	}
	if err := c.requireExport(body.Tables); err != nil {
		return err
	}
	c.gin.Header("Content-Type", ndjsonType)
	stream := stream{c, http.NewResponseController(c.gin.Writer)}
	defer stream.end()
	return dataset.Export(c.ctx, c.graph, body, stream)
}

// requireExport checks the tables that an export names or, if it names none, the node and edge tables.
func (c *call) requireExport(keys []string) error {
	if len(keys) > 0 {
		return c.requireKeys(access.Export, keys...)
	}
	return c.state.Policy.RequireTables(c.asks(access.Export), true, func() ([]string, error) {
		all, err := c.site.Keys(c.ctx, nil)
		return slices.DeleteFunc(all, func(key string) bool {
			namespace, _, _ := strings.Cut(key, ":")
			return namespace != graph.NodeNamespace && namespace != graph.EdgeNamespace
		}), err
	})
}

// stream is a request's body and answer under a deadline that each transfer renews.
type stream struct {
	call       *call
	connection *http.ResponseController
}

// A connection that takes no deadline keeps the server's, so those errors are dropped.

func (s stream) Read(p []byte) (int, error) {
	_ = s.connection.SetReadDeadline(time.Now().Add(stallTimeout))
	return s.call.gin.Request.Body.Read(p)
}

func (s stream) Write(p []byte) (int, error) {
	_ = s.connection.SetWriteDeadline(time.Now().Add(stallTimeout))
	return s.call.gin.Writer.Write(p)
}

// end keeps the write deadline from reaching the connection's next request.
func (s stream) end() { _ = s.connection.SetWriteDeadline(time.Time{}) }
