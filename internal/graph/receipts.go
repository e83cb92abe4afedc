package graph

import (
	"context"
	"slices"
	"time"
)

// A write under an idempotency key leaves a receipt in its own commit, so the two land together or not at all. Each
// later commit carries the receipts on, which keeps them whatever history a cleanup drops. They are held in at most
// two trees, like that of the tables, so that the older tree expires as a whole.

// ReceiptLife is the least time for which a receipt is kept.
const ReceiptLife = 24 * time.Hour

// Receipt is what a write under an idempotency key asked for, and what came of it.
type Receipt struct {
	// Digest identifies the request.
	Digest string `json:"digest"`
	// Commit is set when the commit is prepared.
	Commit  string `json:"commit"`
	Warning string `json:"warning,omitzero"`
}

// receiptTree holds the receipts that were made from First to Last.
type receiptTree struct {
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	// Root is the key of a page. Commits that add no receipt share it.
	Root string `json:"root"`
}

func (t receiptTree) asCatalog() *Commit {
	return &Commit{Catalog: page{Children: []child{{Page: t.Root}}}}
}

// Issue returns the update that adds a receipt to a commit. A commit takes one.
func (r Receipt) Issue(key string) Update { return Update{Entry: Entry{Key: key, Receipt: &r}} }

// Receipt finds the receipt under a key, or returns nil.
func (g *Graph) Receipt(ctx context.Context, commit *Commit, key string) (*Receipt, error) {
	for _, tree := range commit.Receipts {
		entry, found, err := g.Lookup(ctx, tree.asCatalog(), key)
		if found || err != nil {
			return entry.Receipt, err
		}
	}
	return nil, nil
}

// ReachReceipts is ReachNamespaces for a commit's receipts.
func (g *Graph) ReachReceipts(ctx context.Context, commit *Commit, visit func(key string) bool) error {
	for _, tree := range commit.Receipts {
		if _, err := g.EntriesUnder(ctx, tree.asCatalog(), visit); err != nil {
			return err
		}
	}
	return nil
}

// unexpired returns a copy of the trees that still hold a receipt which must be kept.
func unexpired(trees []receiptTree, now time.Time) []receiptTree {
	return slices.DeleteFunc(slices.Clone(trees), func(t receiptTree) bool { return now.Sub(t.Last) > ReceiptLife })
}

// addReceipt puts a receipt's entry in the commit's newest tree.
func (w *catalogWriter) addReceipt(ctx context.Context, commit *Commit, entry Entry) error {
	entry.Receipt = new(*entry.Receipt)
	entry.Receipt.Commit = commit.ID
	now, root := commit.CreatedAt, &page{}
	if n := len(commit.Receipts); n == 0 || now.Sub(commit.Receipts[n-1].First) > ReceiptLife {
		commit.Receipts = append(commit.Receipts, receiptTree{First: now})
	}
	tree := &commit.Receipts[len(commit.Receipts)-1]
	if tree.Root != "" {
		var err error
		if root, err = w.graph.page(ctx, child{Page: tree.Root}); err != nil {
			return err
		}
	}
	next, err := w.rewrite(ctx, *root, []Update{{Entry: entry}})
	if err != nil {
		return err
	}
	if now.After(tree.Last) {
		tree.Last = now
	}
	tree.Root = w.split(next)[0].Page
	return nil
}
