// Package access decides who a caller is, by bearer token, and what the caller
// may do, by the cluster's Cedar policy.
package access

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// MaxActorBytes bounds an actor's id.
const MaxActorBytes = 128

// ErrUnknownToken refuses a request whose token names nobody.
var ErrUnknownToken = fault.New(contract.CodeUnauthorized,
	"the request has no valid bearer token; commands send GRAPHKEEP_BEARER_TOKEN")

// Authenticator finds the actor of a bearer token.
type Authenticator interface {
	Actor(ctx context.Context, token string) (string, error)
}

// FirstOf asks each in turn, until one knows the token.
type FirstOf []Authenticator

// Actor implements Authenticator.
func (all FirstOf) Actor(ctx context.Context, token string) (string, error) {
	for _, one := range all {
		if actor, err := one.Actor(ctx, token); !errors.Is(err, ErrUnknownToken) {
			return actor, err
		}
	}
	return "", ErrUnknownToken
}

// Tokens maps bearer tokens to actors. It keeps only their hashes.
type Tokens struct {
	grants []grant
}

type grant struct {
	actor string
	hash  [sha256.Size]byte
}

// ParseTokens reads a JSON object of actor to token. No error holds any part of a token.
func ParseTokens(text string) (*Tokens, error) {
	var byActor map[string]string
	if err := json.Unmarshal([]byte(text), &byActor); err != nil || len(byActor) == 0 {
		return nil, errors.New(
			`expected a JSON object that names each actor once, as in {"scheduler": "its-token"}`)
	}
	tokens, owners := &Tokens{}, map[string]string{}
	for actor, token := range byActor {
		if err := CheckActor(actor); err != nil {
			return nil, err
		}
		if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return nil, fmt.Errorf("the token of actor %q must be printable ASCII without spaces, and not empty", actor)
		}
		if other, shared := owners[token]; shared {
			return nil, fmt.Errorf("actors %q and %q have the same token", min(actor, other), max(actor, other))
		}
		owners[token] = actor
		tokens.grants = append(tokens.grants, grant{actor, sha256.Sum256([]byte(token))})
	}
	return tokens, nil
}

// CheckActor refuses an id that does not look opaque, since actors appear in records.
func CheckActor(actor string) error {
	personal := func(r rune) bool { return r == '@' || unicode.IsSpace(r) || !unicode.IsPrint(r) }
	if strings.ContainsFunc(actor, personal) || actor == "" || len(actor) > MaxActorBytes {
		return fmt.Errorf("actor %.40q must be an opaque id of 1 to %d bytes, with no @ or white space",
			actor, MaxActorBytes)
	}
	return nil
}

// Actor resolves a token, in a time that does not depend on how much of it is right.
func (t *Tokens) Actor(_ context.Context, token string) (actor string, err error) {
	hash := sha256.Sum256([]byte(token))
	err = ErrUnknownToken
	for _, g := range t.grants {
		if subtle.ConstantTimeCompare(hash[:], g.hash[:]) == 1 {
			actor, err = g.actor, nil
		}
	}
	return actor, err
}
