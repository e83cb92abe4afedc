package config

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/textfile"
)

const (
	tokensJSONName = "SERVER_BEARER_TOKENS_JSON"
	tokensFileName = "SERVER_BEARER_TOKENS_FILE"
	issuerName     = "OIDC_ISSUER"
	audienceName   = "OIDC_AUDIENCE"
)

// HasTokens reports whether the server's bearer tokens, or their issuer, are set.
func (s *Settings) HasTokens() bool {
	return s.tokensJSON != "" || s.tokensFile != "" || s.issuer != ""
}

// UseToken gives a server that has no tokens one.
func (s *Settings) UseToken(actor, token string) error {
	encoded, err := json.Marshal(map[string]string{actor: token})
	s.tokensJSON = string(encoded)
	return err
}

// Tokens returns what knows the server's callers, which only a server needs.
func (s *Settings) Tokens() (access.Authenticator, error) {
	var all access.FirstOf
	switch {
	case !s.HasTokens():
		return nil, errors.New("a server needs bearer tokens: set " + spell(tokensFileName) + " or " +
			spell(tokensJSONName) + ` to a JSON object such as {"operator": "a-long-secret"}`)
	case s.tokensJSON != "" && s.tokensFile != "":
		return nil, fmt.Errorf("set only one of %s and %s", spell(tokensFileName), spell(tokensJSONName))
	case (s.issuer == "") != (s.audience == ""):
		return nil, fmt.Errorf("set both %s and %s, or neither", spell(issuerName), spell(audienceName))
	case s.tokensFile != "":
		file := &tokensFile{watched[access.Tokens]{files: []string{s.tokensFile}, read: s.readTokensFile}}
		if _, err := file.get(); err != nil {
			return nil, err
		}
		all = append(all, file)
	case s.tokensJSON != "":
		tokens, err := access.ParseTokens(s.tokensJSON)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", spell(tokensJSONName), err)
		}
		all = append(all, tokens)
	}
	if s.issuer != "" {
		all = append(all, access.NewIssuer(s.issuer, s.audience, s.actorClaim))
	}
	return all, nil
}

func (s *Settings) readTokensFile() (tokens *access.Tokens, err error) {
	content, err := textfile.Read(s.tokensFile)
	if err == nil {
		tokens, err = access.ParseTokens(content)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", spell(tokensFileName), err)
	}
	return tokens, nil
}

// tokensFile takes a change up at the next request.
type tokensFile struct{ watched[access.Tokens] }

func (f *tokensFile) Actor(ctx context.Context, token string) (string, error) {
	tokens, err := f.get()
	if err != nil {
		slog.ErrorContext(ctx, "the earlier tokens stay in use", "error", err)
	}
	return tokens.Actor(ctx, token)
}
