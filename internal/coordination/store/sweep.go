package store

import "context"

// sweepRows bounds one deletion, for which other calls wait.
const sweepRows = 500

// count adds to the number of the graph's items, and lists the graph if it is new.
func (tx *Tx) count(items int64) {
	tx.exec("INSERT INTO gk_graphs AS g VALUES ($1, $2, $3) ON CONFLICT (graph) DO UPDATE SET submitted = g.submitted + $3 WHERE excluded.submitted > 0",
		tx.graph.Lifetime, tx.graph.Ledger, items)
}

// Graphs lists the graphs that have rows, of every cluster that uses the database.
func (s *Store) Graphs(ctx context.Context) (graphs []Graph, err error) {
	err = s.Do(ctx, Graph{}, func(tx *Tx) error {
		var g Graph
		graphs = nil
		tx.rows("SELECT ledger, graph FROM gk_graphs", nil, func() { graphs = append(graphs, g) }, &g.Ledger, &g.Lifetime)
		return nil
	})
	return graphs, err
}

// Drop deletes all of a graph's rows. If it is cut short, Graphs still lists the graph.
func (s *Store) Drop(ctx context.Context, graph Graph) error {
	for _, table := range graphTables {
		err := s.repeat(ctx, func(tx *Tx) int64 {
			return tx.exec("DELETE FROM "+table+" WHERE graph = $1 AND id IN (SELECT id FROM "+table+" WHERE graph = $1 LIMIT $2)", graph.Lifetime, sweepRows)
		})
		if err != nil {
			return err
		}
	}
	return s.repeat(ctx, func(tx *Tx) int64 { return tx.exec("DELETE FROM gk_graphs WHERE graph = $1", graph.Lifetime) })
}

// ExpireReplays deletes the replays that have been kept long enough.
func (s *Store) ExpireReplays(ctx context.Context) error {
	return s.repeat(ctx, func(tx *Tx) int64 {
		return tx.exec("DELETE FROM gk_replays WHERE (graph, id) IN (SELECT graph, id FROM gk_replays WHERE expires_at < $1 LIMIT $2)", int64(tx.Now), sweepRows)
	})
}

// repeat runs a deletion until it leaves nothing.
func (s *Store) repeat(ctx context.Context, remove func(*Tx) int64) (err error) {
	for removed := int64(sweepRows); err == nil && removed >= sweepRows; {
		err = s.Do(ctx, Graph{}, func(tx *Tx) error {
			removed = remove(tx)
			return nil
		})
	}
	return err
}
