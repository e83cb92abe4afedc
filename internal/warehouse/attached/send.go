package attached

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/record"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
	"github.com/graphkeep/graphkeep/internal/warehouse"
	"github.com/graphkeep/graphkeep/internal/warehouse/attached/outside"
)

const (
	// doubtPatience is how long a commit with no definite answer is sent again.
	doubtPatience = time.Minute
	// conflictsBelieved is how many conflicts in a row withdraw a commit that the table's metadata does not rule out.
	conflictsBelieved = 3

	outrun tables.Conflict = "other commits kept coming first; raise the table's commit.retry.num-retries"
)

// Draft returns a commit to a table as it is now, or nil for none, and the run's result if that lands.
type Draft func(ctx context.Context, current *Table) (*Commit, record.Result, error)

// Sent is how the tries to commit to a table ended.
type Sent struct {
	// Commit is the last one that was claimed, and Verdict its own: Lost if none was.
	// Only a lost claim has been withdrawn.
	Commit  *Commit
	Verdict record.Verdict
	// Unproven says that a commit was withdrawn on the catalog's word alone, so the files that it names must stay.
	Unproven bool
}

// Send drafts, claims and sends commits to a table until one lands, within the table's commit.retry properties.
// An error is the table's own, unless it halts the run.
func (c *Catalog) Send(ctx context.Context, key, uuid string, ledger record.Ledger, draft Draft) (Sent, error) {
	s := &sender{catalog: c, key: key, uuid: uuid, ledger: ledger, draft: draft, Sent: Sent{Verdict: record.Lost}}
	started := time.Now()
	for retries := 0; ; retries++ {
		err := s.try(ctx)
		if !errors.Is(err, outrun) {
			return s.Sent, err
		}
		pause, allowed := pauseBefore(s.properties, retries, time.Since(started))
		if !allowed {
			return s.Sent, err
		}
		if err := storage.Sleep(ctx, pause); err != nil {
			return s.Sent, err
		}
	}
}

// pauseBefore has Iceberg's defaults, but for the count: a lost race wastes a whole rewrite, and a try costs little.
func pauseBefore(properties iceberg.Properties, retries int, spent time.Duration) (pause time.Duration, allowed bool) {
	milliseconds := func(name string, unset int) time.Duration {
		return time.Duration(min(max(properties.GetInt("commit.retry."+name, unset), 0), 1<<40)) * time.Millisecond
	}
	least, most := milliseconds("min-wait-ms", 100), milliseconds("max-wait-ms", 60_000)
	// Waiting longer would not help against a writer that never stops, and the chance of it spreads the tries out.
	pause = min(least+rand.N(least<<min(retries, 2)+1), most)
	inTime := spent+pause < milliseconds("total-timeout-ms", 1_800_000)
	return pause, inTime && retries < properties.GetInt("commit.retry.num-retries", 20)
}

type sender struct {
	Sent
	catalog   *Catalog
	key, uuid string
	ledger    record.Ledger
	draft     Draft

	properties iceberg.Properties
	withdrawn  []*Commit
	// bare says that the catalog has refused a commit with statistics, which not every one takes.
	bare bool
}

func (s *sender) try(ctx context.Context) error {
	current, err := s.catalog.Open(ctx, s.key)
	if err != nil {
		return err
	}
	if current.UUID() != s.uuid {
		return warehouse.Replaced
	}
	s.properties = current.Properties()
	if slices.ContainsFunc(s.withdrawn, func(c *Commit) bool { return c.shows(current.Metadata) }) {
		s.Unproven = true
		return fault.Conflict("the catalog applied a commit of this run after it had refused it")
	}
	commit, result, err := s.draft(ctx, current)
	if commit == nil || err != nil {
		return err
	}
	if s.bare {
		commit.Statistics = nil
	}
	err = s.claim(ctx, commit, result)
	if errors.Is(err, record.ErrDoubted) {
		return err
	}
	if err != nil {
		return warehouse.Halt(err)
	}
	// A claim is seen through, whatever happens to the caller.
	return s.seeThrough(context.WithoutCancel(ctx), commit)
}

func (s *sender) claim(ctx context.Context, commit *Commit, result record.Result) error {
	if err := s.catalog.store(ctx, commit); err != nil {
		return err
	}
	return s.ledger.Claim(context.WithoutCancel(ctx), commit.claim(), result)
}

func (s *sender) seeThrough(ctx context.Context, commit *Commit) error {
	d := &delivery{catalog: s.catalog, commit: commit}
	verdict, err := d.run(ctx)
	s.Commit, s.Verdict = commit, verdict
	if verdict != record.Lost {
		return err
	}
	s.Unproven, s.withdrawn = s.Unproven || d.unproven, append(s.withdrawn, commit)
	if err := s.ledger.Withdraw(ctx, commit.claim()); err != nil {
		return warehouse.Halt(err)
	}
	if errors.Is(err, outside.ErrRefused) && commit.Statistics != nil {
		slog.WarnContext(ctx, "the commit is tried again without the table's statistics", "table", s.key, "error", err)
		s.bare = true
		return outrun
	}
	return err
}

// delivery sends one commit until its fate is known. No answer but success is believed before a look at the table:
// a proxy or an SDK that repeats a request turns a success into a conflict.
type delivery struct {
	catalog *Catalog
	commit  *Commit
	// unanswered says that a copy of the commit may still be on its way. conflicts counts those answered with one.
	unanswered bool
	conflicts  int
	unproven   bool
}

// run gives a lost commit the reason as its error.
func (d *delivery) run(ctx context.Context) (record.Verdict, error) {
	deadline := time.Now().Add(doubtPatience)
	for pause := 25 * time.Millisecond; ; pause = min(2*pause, 3*time.Second) {
		answer := d.send(ctx)
		if answer == nil {
			return record.Landed, nil
		}
		verdict, err := d.look(ctx, answer)
		if verdict != record.InDoubt {
			return verdict, err
		}
		if time.Now().Add(pause).After(deadline) {
			doubt := fault.Unknown("the commit to table %q got no definite answer, and may have landed", d.commit.Table)
			return record.InDoubt, warehouse.Halt(fault.Because(doubt, errors.Join(answer, err)))
		}
		time.Sleep(pause)
	}
}

func (d *delivery) send(ctx context.Context) error {
	client, err := d.catalog.options.Connection.Client(ctx)
	if err != nil {
		return err
	}
	requirements, err := d.commit.requirements()
	if err != nil {
		return err
	}
	err = client.Commit(ctx, identifierOf(d.commit.Table), requirements, d.commit.updates())
	switch {
	case errors.Is(err, outside.ErrConflict):
		d.conflicts++
	case !errors.Is(err, outside.ErrRefused):
		d.unanswered = true
	}
	return err
}

func (d *delivery) look(ctx context.Context, answer error) (record.Verdict, error) {
	verdict, current, err := d.catalog.look(ctx, d.commit)
	turnedAway := !d.unanswered && d.conflicts == 0
	switch {
	case verdict == record.Landed:
		return verdict, nil
	case verdict == record.Lost:
		// Only the sequence number stands in its way, and a catalog might not check that.
		d.unproven = !turnedAway && !d.commit.overtaken(current.Metadata)
		d.unproven = d.unproven || d.unanswered && d.commit.unsequenced()
		return verdict, outrun
	case turnedAway && verdict == record.Unknowable:
		return record.Lost, warehouse.Replaced
	case turnedAway:
		return record.Lost, answer
	case verdict == record.InDoubt && err == nil && !d.unanswered && d.conflicts >= conflictsBelieved:
		// A rollback does this, and the table may never move on.
		d.unproven = true
		return record.Lost, outrun
	}
	return verdict, err
}

func (c *Catalog) look(ctx context.Context, commit *Commit) (record.Verdict, *Table, error) {
	current, err := c.Open(ctx, commit.Table)
	if errors.Is(err, warehouse.Replaced) {
		return record.Unknowable, nil, nil
	}
	if err != nil {
		return record.InDoubt, nil, err
	}
	return commit.judge(current.Metadata), current, nil
}

func commitKey(nonce string, claim record.Claim) string {
	return warehouse.RunPrefix(nonce) + "commits/" + claim.Commit + ".json"
}

func (c *Catalog) store(ctx context.Context, commit *Commit) error {
	journal, key := c.options.Journal, commitKey(c.options.Nonce, commit.claim())
	if journal == nil {
		return nil
	}
	data, err := commitFormat.Encode(commit)
	if err == nil {
		err = storage.Write(ctx, journal, key, data)
	}
	if err == nil {
		err = journal.Sync(ctx, []string{key})
	}
	if err != nil {
		return fault.Internal(err, "the run's journal cannot be written")
	}
	return nil
}

func (c *Catalog) stored(ctx context.Context, nonce string, claim record.Claim) (commit *Commit, err error) {
	data, err := c.options.Journal.Read(ctx, commitKey(nonce, claim))
	if err == nil {
		commit, err = commitFormat.Decode(data)
	}
	if err != nil {
		return nil, fault.Internal(err, "the claimed commit cannot be read from the run's journal")
	}
	return commit, nil
}

// Look says what the table shows of a claim of the run with a nonce. It sends nothing.
func (c *Catalog) Look(ctx context.Context, nonce string, claim record.Claim) (record.Verdict, error) {
	commit, err := c.stored(ctx, nonce, claim)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, storage.ErrDamaged) {
		return record.Unknowable, nil
	}
	if err != nil {
		return record.InDoubt, err
	}
	verdict, _, err := c.look(ctx, commit)
	return verdict, err
}

// Decide implements warehouse.Warehouse. Nothing can stop a commit that is on its way, so it sends the commit again.
func (c *Catalog) Decide(ctx context.Context, nonce string, claim record.Claim) (record.Verdict, error) {
	verdict, err := c.Look(ctx, nonce, claim)
	if verdict != record.InDoubt || err != nil {
		return verdict, err
	}
	commit, err := c.stored(ctx, nonce, claim)
	if err != nil {
		return record.InDoubt, err
	}
	// The claim may be days old, and to other programs its files are orphans.
	if err := c.checkStaged(ctx, commit.Table, commit.Files); err != nil {
		doubt := fault.Unknown("the commit to table %q may have landed, and cannot be sent again "+
			"because one of its files is missing or unreadable", commit.Table)
		return record.InDoubt, fault.Because(doubt, err)
	}
	verdict, err = (&delivery{catalog: c, commit: commit, unanswered: true}).run(ctx)
	if verdict == record.Lost {
		return verdict, nil
	}
	return verdict, err
}
