package maintenance

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"sync"

	"github.com/graphkeep/graphkeep/internal/compact"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
)

const (
	idleKey = "idle.json"
	// plannerEdition rises when a release finds work in tables that earlier ones took for idle.
	plannerEdition = 2
)

// idleFormat maps the key of each table that needed nothing to the fingerprint that it had.
var idleFormat = storage.Format[map[string]string]{Name: "idle tables", Version: 1}

// idleTables spares a recorded run the manifests of tables that an earlier one found no work in, where the warehouse
// keeps no counts. It only saves time, so losing it is no fault. A nil one remembers nothing.
type idleTables struct {
	mu      sync.Mutex
	known   map[string]string
	version storage.Version
	changed bool
}

// fingerprint covers all that a plan depends on.
func fingerprint(t *tables.Table, rules compact.Rules) string {
	var list string
	if snapshot := t.Metadata.CurrentSnapshot(); snapshot != nil {
		list = snapshot.ManifestList
	}
	sum := sha256.Sum256(fmt.Appendln(nil, plannerEdition, t.UUID(), list, t.Metadata.Version(), t.Schema().ID,
		t.Order(rules.ClusterBy).Signature(), rules.TargetBytes, rules.DeletedPercent, rules.MinInputFiles))
	return fmt.Sprintf("%x", sum[:12])
}

func (i *idleTables) has(key, fingerprint string) bool {
	if i == nil {
		return false
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.known[key] == fingerprint
}

func (i *idleTables) add(key, fingerprint string) {
	if i == nil {
		return
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.changed = i.changed || i.known[key] != fingerprint
	i.known[key] = fingerprint
}

func (o *Optimize) loadIdle(ctx context.Context) {
	if o.Memo == nil || o.Options != nil || o.Bounds.Unasked {
		return
	}
	data, version, err := o.Memo.Get(ctx, idleKey)
	o.idle = &idleTables{known: map[string]string{}, version: version}
	var known *map[string]string
	if err == nil {
		known, err = idleFormat.Decode(data)
	}
	if err == nil {
		o.idle.known = *known
	} else if !errors.Is(err, fs.ErrNotExist) {
		o.Log.WarnContext(ctx, "the tables that earlier runs found idle are read again", "error", err)
	}
}

func (o *Optimize) saveIdle(ctx context.Context) {
	if o.idle == nil || !o.idle.changed {
		return
	}
	if o.Tables == nil {
		listed := map[string]bool{}
		for _, table := range o.order {
			listed[table.TypeKey] = true
		}
		maps.DeleteFunc(o.idle.known, func(key, _ string) bool { return !listed[key] })
	}
	data, err := idleFormat.Encode(&o.idle.known)
	if err == nil {
		_, err = o.Memo.Put(ctx, idleKey, data, o.idle.version)
	}
	if err != nil {
		o.Log.WarnContext(ctx, "the next run will read the idle tables again", "error", err)
	}
}
