package access

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// issuedPrefix keeps a subject that an issuer chose from passing for an actor of the tokens file.
const issuedPrefix = "oidc:"

// algorithms are those with a public key. A token with "none" or a shared secret is refused.
var algorithms = []string{
	oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512,
	oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA,
}

// Issuer takes the tokens of an OpenID Connect provider. It first asks the provider when such a token comes.
type Issuer struct {
	audience, claim string
	keys            *keyring
}

// NewIssuer takes the tokens for an audience. The actor is in claim.
func NewIssuer(url, audience, claim string) *Issuer {
	return &Issuer{audience: audience, claim: claim, keys: newKeyring(url)}
}

// Actor implements Authenticator.
func (i *Issuer) Actor(ctx context.Context, token string) (string, error) {
	if strings.Count(token, ".") != 2 {
		return "", ErrUnknownToken
	}
	signature := &signatureCheck{keys: i.keys}
	rules := &oidc.Config{ClientID: i.audience, SupportedSigningAlgs: algorithms}
	verified, err := oidc.NewVerifier(i.keys.issuer, signature, rules).Verify(ctx, token)
	switch {
	case fault.Is(signature.err, contract.CodeServiceUnavailable):
		return "", signature.err
	case errors.As(err, new(*oidc.TokenExpiredError)):
		return "", fault.New(contract.CodeUnauthorized, "the bearer token has expired")
	case err != nil:
		slog.InfoContext(ctx, "an issued token was refused", "error", fault.Cut(err.Error()))
		return "", ErrUnknownToken
	}
	var claims map[string]json.RawMessage
	var subject string
	if verified.Claims(&claims) != nil || json.Unmarshal(claims[i.claim], &subject) != nil ||
		subject == "" || CheckActor(issuedPrefix+subject) != nil {
		return "", fault.New(contract.CodeUnauthorized,
			"the token's claim %q must be an opaque id, with no @ or white space, since it goes into records", i.claim)
	}
	return issuedPrefix + subject, nil
}

// signatureCheck is the oidc.KeySet of one token. It keeps its error, of which the library passes on only the text.
type signatureCheck struct {
	keys *keyring
	err  error
}

func (c *signatureCheck) VerifySignature(ctx context.Context, token string) (payload []byte, _ error) {
	payload, c.err = c.keys.verify(ctx, token)
	return payload, c.err
}
