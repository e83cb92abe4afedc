package maintenance

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/graphkeep/graphkeep/internal/pipeline"
)

const (
	// discardPatience bounds deleting what is not needed, which a cleanup would do otherwise.
	discardPatience = time.Minute
	unclaimedSuffix = "/unclaimed"
)

// Discard deletes the run's journal, and all that it staged but what the last Publish committed.
// Call it only once that commit has landed, or no attempt of the run can publish any more.
// Where tables publish one by one, it leaves the files of each that was ever about to.
func (o *Optimize) Discard(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), discardPatience)
	defer cancel()
	journal, err := o.journalUnder(ctx, o.prefix())
	if err != nil {
		o.leave(ctx, err)
		return
	}
	naming := journal
	if !o.Warehouse.Atomic() {
		naming = o.unclaimed(journal)
	}
	o.delete(ctx, append(o.unneeded(ctx, naming, o.known, o.needed), journal...))
}

// unclaimed returns the journal's objects that are in a plan whose files no commit can name.
func (o *Optimize) unclaimed(journal []string) (objects []string) {
	for _, marker := range journal {
		if plan, marks := strings.CutSuffix(marker, unclaimedSuffix); marks {
			outside := func(key string) bool { return !strings.HasPrefix(key, plan+"/") }
			objects = append(objects, slices.DeleteFunc(slices.Clone(journal), outside)...)
		}
	}
	return objects
}

// surrender keeps Discard from the files of a stored plan, if there is one, before a commit can name them.
func (o *Optimize) surrender(ctx context.Context, plan *Spread) error {
	if plan == nil {
		return nil
	}
	if err := o.Warehouse.Staging().Delete(ctx, []string{o.prefix() + plan.Plan + unclaimedSuffix}); err != nil {
		return journalFault(err, "written")
	}
	// This makes the directory, and so the deletion, durable.
	return o.sync(ctx, []string{o.planKey(plan)})
}

// discardTable deletes the files of a table that no attempt can publish any more, but for the needed ones.
func (o *Optimize) discardTable(ctx context.Context, plan *Spread, known, needed []string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), discardPatience)
	defer cancel()
	var journal []string
	if plan != nil {
		// A task that ran twice has a second result. If the listing fails, a cleanup finds its files.
		journal, _ = o.journalUnder(ctx, o.prefix()+plan.Plan+"/")
	}
	o.delete(ctx, o.unneeded(ctx, journal, known, needed))
}

func (o *Optimize) journalUnder(ctx context.Context, prefix string) (keys []string, _ error) {
	for object, err := range o.Warehouse.Staging().List(ctx, prefix) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, object.Key)
	}
	return keys, nil
}

// unneeded returns the known files, and those that some objects of the journal name, but for the needed ones.
func (o *Optimize) unneeded(ctx context.Context, journal, known, needed []string) []string {
	named, _ := pipeline.Map(ctx, journal, journalWorkers, o.filesNamedBy) // it returns no error
	kept := map[string]bool{}
	for _, key := range needed {
		kept[key] = true
	}
	staged := slices.Concat(append(named, known)...)
	slices.Sort(staged)
	return slices.DeleteFunc(slices.Compact(staged), func(key string) bool { return kept[key] })
}

// filesNamedBy gives nothing for an object that cannot be read. A cleanup finds its files.
func (o *Optimize) filesNamedBy(ctx context.Context, key string) ([]string, error) {
	if strings.HasSuffix(key, resultSuffix) {
		if result, err := read(ctx, o, resultFormat, key); err == nil {
			return result.Files, nil
		}
	} else if path.Dir(key)+"/" == o.prefix() && !o.readPages[key] {
		if page, err := read(ctx, o, journalFormat, key); err == nil {
			return page.files(), nil
		}
	}
	return nil, nil
}

// delete removes staged files that nothing will name. Failing to is no fault of the run.
func (o *Optimize) delete(ctx context.Context, keys []string) {
	if len(keys) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), discardPatience)
	defer cancel()
	if err := o.Warehouse.Staging().Delete(ctx, keys); err != nil {
		o.leave(ctx, err)
	}
}

func (o *Optimize) leave(ctx context.Context, err error) {
	o.Log.WarnContext(ctx, "staged files that are not needed are left for a cleanup", "error", err)
}
