package maintenance

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/storage"
	"github.com/graphkeep/graphkeep/internal/tables"
)

var journalFormat = storage.Format[journalPage]{Name: "run journal", Version: 1}

// journalPage holds the results of one call of Rewrite. Each attempt writes its
// own page, so one that stalls and wakes overwrites nothing.
type journalPage struct {
	Previous string        `json:"previous,omitzero"`
	Results  []tableResult `json:"results"`
}

// tableResult is what a run did with a table that was not clean.
type tableResult struct {
	Outcome  contract.TableOutcome    `json:"outcome"`
	Artifact contract.ArtifactOutcome `json:"artifact,omitzero"`
	Staged   *stagedTable             `json:"staged,omitzero"`
}

// stagedTable is a table's durable, unpublished rewrite.
type stagedTable struct {
	UUID string `json:"uuid"`
	// Sequence is that of the snapshot that was read.
	Sequence int64          `json:"sequence"`
	Outputs  []stagedOutput `json:"outputs"`
	// Folded are the delete files that were applied; Residue is what is left of them.
	Folded   []string         `json:"folded"`
	Residue  []tables.Packed  `json:"residue"`
	Sidecars []tables.Sidecar `json:"sidecars"`
	// Examined says that the first release's fragments which stay were found sound.
	Examined bool `json:"examined,omitzero"`
	// Files are the keys of all the above.
	Files []string `json:"files"`
}

// stagedOutput is a new fragment: the rows of its sources in order, less the dropped ones.
type stagedOutput struct {
	// File is nil if no row was left.
	File    *tables.Packed `json:"file,omitzero"`
	Sources []stagedSource `json:"sources"`
	// Sorted means that the rows are in the table's sort order instead.
	Sorted bool `json:"sorted,omitzero"`
}

type stagedSource struct {
	Path string `json:"path"`
	// Dropped holds the positions of the rows left out, and Matched those of them that equality deletes took.
	Dropped packedRows `json:"dropped,omitempty"`
	Matched packedRows `json:"matched,omitempty"`
}

// packedRows is a serialized 64-bit Roaring bitmap, or empty for no rows.
type packedRows []byte

func packRows(rows *roaring64.Bitmap) (packedRows, error) {
	if rows == nil {
		return nil, nil
	}
	return rows.ToBytes()
}

func (p packedRows) unpack() (*roaring64.Bitmap, error) {
	rows := roaring64.New()
	if len(p) == 0 {
		return rows, nil
	}
	return rows, rows.UnmarshalBinary(p)
}

// runPrefix holds the journal of the run with a nonce.
func runPrefix(nonce string) string { return "runs/" + nonce + "/" }

func (o *Optimize) journalKey(page string) string { return runPrefix(o.About.Nonce) + page + ".json" }

// appendJournal stores results, and returns the new page's name. The page is not yet durable.
func (o *Optimize) appendJournal(ctx context.Context, previous string, results []tableResult) (string, error) {
	page := graph.NewID()
	if err := graph.WriteObject(ctx, o.Graph, journalFormat, o.journalKey(page), &journalPage{previous, results}); err != nil {
		return "", fault.Internal(err, "the run's journal cannot be written")
	}
	return page, nil
}

// readJournal returns a run's results by table key.
func (o *Optimize) readJournal(ctx context.Context, page string) (map[string]tableResult, error) {
	results := map[string]tableResult{}
	for page != "" {
		read, err := graph.ReadObject(ctx, o.Graph, journalFormat, o.journalKey(page))
		if err != nil {
			return nil, fault.Internal(err, "the run's journal cannot be read")
		}
		for _, result := range read.Results {
			results[result.Outcome.TypeKey] = result
		}
		page = read.Previous
	}
	return results, nil
}
