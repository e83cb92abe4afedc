package maintenance

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/graphkeep/graphkeep/internal/pipeline"
)

// discardPatience bounds deleting what is not needed, which a cleanup would do otherwise.
const discardPatience = time.Minute

// Discard deletes the run's journal, and all that it staged but what the last Publish committed.
// Call it only once that commit has landed, or no attempt of the run can publish any more.
func (o *Optimize) Discard(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), discardPatience)
	defer cancel()
	var journal []string
	for object, err := range o.Warehouse.Staging().List(ctx, o.prefix()) {
		if err != nil {
			o.leave(ctx, err)
			return
		}
		journal = append(journal, object.Key)
	}
	named, _ := pipeline.Map(ctx, journal, journalWorkers, o.filesNamedBy) // it returns no error
	needed := map[string]bool{}
	for _, key := range o.needed {
		needed[key] = true
	}
	staged := slices.Concat(append(named, o.known)...)
	slices.Sort(staged)
	staged = slices.DeleteFunc(slices.Compact(staged), func(key string) bool { return needed[key] })
	o.delete(ctx, append(staged, journal...))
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
