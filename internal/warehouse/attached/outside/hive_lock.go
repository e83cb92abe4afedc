package outside

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/apache/iceberg-go/table"
	metastore "github.com/beltran/gohive/hive_metastore"

	"github.com/graphkeep/graphkeep/internal/storage"
)

const (
	// lockPatience is how long a commit waits for another writer's lock before it counts as a conflict.
	lockPatience = 30 * time.Second
	// unlockPatience is long, because many metastores never expire a lock, and it would stop every writer.
	unlockPatience = 30 * time.Second
)

// hiveLock is an exclusive lock on a table in the metastore.
type hiveLock struct {
	catalog *hiveCatalog
	table   table.Identifier
	// agent is a name by which the lock can be found if the answer with its id is lost.
	agent     string
	requested bool
	id        *int64
}

func (c *hiveCatalog) newLock(id table.Identifier) *hiveLock {
	return &hiveLock{catalog: c, table: id, agent: "Graphkeep-" + storage.NewID()}
}

func (l *hiveLock) acquire(ctx context.Context) error {
	component := metastore.NewLockComponent()
	component.Type, component.Level = metastore.LockType_EXCLUSIVE, metastore.LockLevel_TABLE
	component.Dbname, component.Tablename = l.table[0], &l.table[1]
	host, _ := os.Hostname() // it only tells an operator who holds the lock
	request := &metastore.LockRequest{
		Component: []*metastore.LockComponent{component}, AgentInfo: l.agent,
		User: cmp.Or(l.catalog.user, "graphkeep"), Hostname: cmp.Or(host, "unknown"),
	}
	var answer *metastore.LockResponse
	// To give up early could leave a lock that is granted after release has looked for it.
	err := l.catalog.call(context.WithoutCancel(ctx), func(ctx context.Context, client *hiveClient) (err error) {
		l.requested = true
		answer, err = client.Lock(ctx, request)
		return err
	})
	if err != nil {
		return err
	}
	l.id = new(answer.Lockid)
	end := time.Now().Add(lockPatience)
	for pause := 25 * time.Millisecond; answer.State == metastore.LockState_WAITING && time.Now().Before(end); {
		err = storage.Sleep(ctx, pause)
		if err != nil {
			return err
		}
		pause = min(2*pause, time.Second)
		err = l.catalog.call(ctx, func(ctx context.Context, client *hiveClient) (err error) {
			answer, err = client.CheckLock(ctx, &metastore.CheckLockRequest{Lockid: *l.id})
			return err
		})
		if err != nil {
			return err
		}
	}
	if answer.State != metastore.LockState_ACQUIRED {
		return fmt.Errorf("%w: another writer holds the table's lock in the metastore", ErrConflict)
	}
	return nil
}

// confirm proves that the lock is still held, and starts its time again.
func (l *hiveLock) confirm(ctx context.Context) error {
	err := l.catalog.call(ctx, func(ctx context.Context, client *hiveClient) error {
		return client.Heartbeat(ctx, &metastore.HeartbeatRequest{Lockid: l.id})
	})
	if isLockGone(err) {
		return fmt.Errorf("%w: the table's lock in the metastore has expired", ErrConflict)
	}
	return err
}

func isLockGone(err error) bool {
	_, gone := errors.AsType[*metastore.NoSuchLockException](err)
	return gone
}

// release gives up the lock, or the place in its queue, also after ctx has ended.
func (l *hiveLock) release(ctx context.Context) {
	if !l.requested {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unlockPatience)
	defer cancel()
	ctx = storage.WithPatience(ctx, unlockPatience)
	retrier := storage.NewRetrier("the catalog", worthRepeating)
	err := retrier.Do(ctx, func() error { return l.catalog.call(ctx, l.unlock) })
	if err != nil {
		slog.ErrorContext(ctx, "a lock in the Hive metastore was not released, and may stop the table's writers",
			"table", l.table[0]+"."+l.table[1], "agent", l.agent, "error", err.Error())
	}
}

func (l *hiveLock) unlock(ctx context.Context, client *hiveClient) error {
	if l.id == nil {
		held, err := client.ShowLocks(ctx, &metastore.ShowLocksRequest{Dbname: &l.table[0], Tablename: &l.table[1]})
		if err != nil {
			return err
		}
		for _, lock := range held.Locks {
			if lock.GetAgentInfo() == l.agent {
				l.id = &lock.Lockid
			}
		}
	}
	if l.id == nil {
		return nil
	}
	err := client.Unlock(ctx, &metastore.UnlockRequest{Lockid: *l.id})
	if isLockGone(err) {
		return nil
	}
	return err
}
