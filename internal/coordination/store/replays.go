package store

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// ReplayKey names the first use of an idempotency key.
type ReplayKey struct{ Space, Tenant, Key string }

// Replay is the answer to a request. It is sealed whole: a request's digest would confirm a guess at a placement.
type Replay struct {
	Digest []byte         `json:"digest"`
	Result jsontext.Value `json:"result"`
}

// Replay returns what is stored under a key, or nil.
func (tx *Tx) Replay(key ReplayKey) *Replay {
	if replay := new(Replay); tx.sealed(replaysTable, tx.name(key.Space, key.Tenant, key.Key), replay) {
		return replay
	}
	return nil
}

// SaveReplay keeps an answer for at least a while, or for good if that is zero.
func (tx *Tx) SaveReplay(key ReplayKey, replay Replay, keep time.Duration) {
	var expires *int64
	if keep > 0 {
		expires = new(int64(tx.Now) + keep.Milliseconds())
	}
	// A graph's first write always has a replay, so this lists every graph with rows.
	tx.count(0)
	id := tx.name(key.Space, key.Tenant, key.Key)
	tx.exec("INSERT INTO gk_replays VALUES ($1, $2, $3, $4)", tx.graph.Lifetime, id, expires, tx.seal(replaysTable, id, tx.encode(replay)))
}
