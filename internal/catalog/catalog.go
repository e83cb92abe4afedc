// Package catalog holds the rules of the Iceberg catalog that a graph is: its
// namespaces, and the tables that Iceberg clients create and change. Each change
// is one graph commit, decided against the head that it lands on.
package catalog

import (
	"context"
	"encoding/base64"
	"errors"
	"iter"

	"github.com/graphkeep/graphkeep/internal/fault"
	"github.com/graphkeep/graphkeep/internal/graph"
)

const (
	// commitKind marks the catalog's commits in a graph's log.
	commitKind = "iceberg"
	// stagings is how often a change is staged before a cleanup that keeps taking its files wins.
	stagings = 3
)

// Catalog is one actor's use of a graph.
type Catalog struct {
	Graph *graph.Graph
	Actor string
}

// Exception is the name that Iceberg's REST specification gives a refusal.
type Exception string

// The refusals that clients tell apart.
const (
	NoSuchWarehouse   Exception = "NoSuchWarehouseException"
	NoSuchNamespace   Exception = "NoSuchNamespaceException"
	NoSuchTable       Exception = "NoSuchTableException"
	AlreadyExists     Exception = "AlreadyExistsException"
	NamespaceNotEmpty Exception = "NamespaceNotEmptyException"
	CommitFailed      Exception = "CommitFailedException"
	Unprocessable     Exception = "UnprocessableEntityException"
)

// Error implements error, so that errors.Is finds an Exception.
func (e Exception) Error() string { return string(e) }

// Mark gives a public error this name.
func (e Exception) Mark(err error) error { return errors.Join(err, e) }

// commit makes one graph commit. Clients wrote their files at a time that we do not know.
func (c Catalog) commit(ctx context.Context, build graph.Build) (err error) {
	for range stagings {
		if _, err = c.Graph.Adopt().Commit(ctx, graph.About{Actor: c.Actor, Kind: commitKind}, build); !errors.Is(err, graph.ErrCondemned) {
			return err
		}
	}
	// Outside a table's commit, clients take a conflict to mean that a name is taken.
	return fault.Because(fault.Unavailable("a file of this change is missing or was taken by a cleanup, so nothing was committed"), err)
}

func (c Catalog) view(ctx context.Context, read func(head *graph.Commit) error) error {
	return c.Graph.View(ctx, func(_ graph.Ref, head *graph.Commit) error { return read(head) })
}

// Page asks for part of a listing. The zero Page is all of it.
type Page struct {
	// Token is what the page before returned.
	Token string
	Size  int
}

func (p Page) after() (string, error) {
	key, err := base64.RawURLEncoding.DecodeString(p.Token)
	if err != nil {
		return "", fault.Invalid("the page token is not one that this catalog gave")
	}
	return string(key), nil
}

// take returns the names of a page of entries, and the next page's token if there is one.
func (p Page) take(entries iter.Seq2[graph.Entry, error]) (names []string, next string, err error) {
	var last string
	for entry, err := range entries {
		if err != nil {
			return nil, "", err
		}
		if p.Size > 0 && len(names) == p.Size {
			return names, base64.RawURLEncoding.EncodeToString([]byte(last)), nil
		}
		names, last = append(names, nameIn(entry.Key)), entry.Key
	}
	return names, "", nil
}
