package api

import "github.com/graphkeep/graphkeep/contract"

// history, like recall, also answers for a graph that was deleted.
func (s *server) history(c *call) error {
	scope, err := s.scope(c)
	if err != nil {
		return err
	}
	var query contract.HistoryQuery
	if err := c.query(&query); err != nil {
		return err
	}
	page, err := s.Operations.History(c.ctx, scope, query)
	if _, absent := s.Cluster.Site(c.state, scope.Graph); absent != nil && len(page.Operations) == 0 {
		return absent
	}
	return c.result(page, err)
}

func (s *server) recall(c *call) error { return s.findOperation(c, s.Operations.Recall) }
