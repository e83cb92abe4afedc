package access

import (
	"encoding/base64"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access/issuertest"
	"github.com/graphkeep/graphkeep/internal/fault"
)

// trusting returns an Issuer that does not pace its requests.
func trusting(provider *issuertest.Issuer, claim string) *Issuer {
	issuer := NewIssuer(provider.URL, issuertest.Audience, claim)
	issuer.keys.minInterval = 0
	return issuer
}

func requireActor(t *testing.T, issuer *Issuer, token, want string) {
	t.Helper()
	actor, err := issuer.Actor(t.Context(), token)
	require.NoError(t, err)
	require.Equal(t, want, actor)
}

func requireRefusal(t *testing.T, issuer *Issuer, token string, code contract.ErrorCode) string {
	t.Helper()
	actor, err := issuer.Actor(t.Context(), token)
	require.Error(t, err)
	require.Empty(t, actor)
	require.Equal(t, code, fault.Public(err).Code)
	return fault.Public(err).Message
}

func TestAnIssuedTokenNamesItsActor(t *testing.T) {
	provider := issuertest.Start(t)
	issuer, claims := trusting(provider, "sub"), provider.Claims("auth0|17")
	claims.Client = "nightly"
	for range 3 {
		requireActor(t, issuer, provider.Sign(claims), "oidc:auth0|17")
	}
	require.EqualValues(t, 1, provider.Asked.Load())
	requireActor(t, trusting(provider, "azp"), provider.Sign(claims), "oidc:nightly")
}

func TestBadIssuedTokensAreRefused(t *testing.T) {
	provider, other := issuertest.Start(t), issuertest.Start(t)
	issuer, good := trusting(provider, "sub"), provider.Claims("a")
	with := func(change func(*issuertest.Claims)) string {
		claims := good
		change(&claims)
		return provider.Sign(claims)
	}
	parts := strings.Split(provider.Sign(good), ".")
	none := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`))
	secret := jose.SigningKey{Algorithm: jose.HS256, Key: make([]byte, 32)}
	long := strings.Repeat("a", MaxActorBytes)
	const unknown, opaque = "no valid bearer token", "opaque id"
	for name, c := range map[string]struct{ token, message string }{
		"expired":        {with(func(c *issuertest.Claims) { c.Expiry = time.Now().Unix() - 1 }), "expired"},
		"no expiry":      {with(func(c *issuertest.Claims) { c.Expiry = 0 }), "expired"},
		"wrong audience": {with(func(c *issuertest.Claims) { c.Audience = "another" }), unknown},
		"wrong issuer":   {other.Sign(other.Claims("a")), unknown},
		"wrong key":      {other.Sign(good), unknown},
		"alg none":       {none + "." + parts[1] + ".", unknown},
		"shared secret":  {issuertest.Sign(t, secret, good), unknown},
		"no signature":   {parts[0] + "." + parts[1] + ".", unknown},
		"not a token":    {"a.b.c", unknown},
		"no subject":     {with(func(c *issuertest.Claims) { c.Subject = "" }), opaque},
		"an address":     {with(func(c *issuertest.Claims) { c.Subject = "a@example.com" }), opaque},
		"a long subject": {with(func(c *issuertest.Claims) { c.Subject = long }), opaque},
	} {
		t.Run(name, func(t *testing.T) {
			require.Contains(t, requireRefusal(t, issuer, c.token, contract.CodeUnauthorized), c.message)
		})
	}
	require.Zero(t, other.Asked.Load(), "a token does not choose whom the server asks")
}

func TestANewKeyIsTakenAtOnceAndAWithdrawnOneEnds(t *testing.T) {
	provider := issuertest.Start(t)
	issuer, first := trusting(provider, "sub"), provider.Sign(provider.Claims("a"))
	requireActor(t, issuer, first, "oidc:a")
	provider.Rotate()
	second := provider.Sign(provider.Claims("a"))
	requireActor(t, issuer, second, "oidc:a")
	requireRefusal(t, issuer, first, contract.CodeUnauthorized)

	// This time, no token with the new key comes.
	provider.Rotate()
	requireActor(t, issuer, second, "oidc:a")
	issuer.keys.maxAge = 0
	requireRefusal(t, issuer, second, contract.CodeUnauthorized)
}

func TestWhileTheIssuerIsDownOnlyKnownKeysServe(t *testing.T) {
	provider := issuertest.Start(t)
	issuer, token := trusting(provider, "sub"), provider.Sign(provider.Claims("a"))
	provider.Down.Store(true)
	require.NotContains(t, requireRefusal(t, issuer, token, contract.CodeServiceUnavailable), provider.URL)
	requireRefusal(t, issuer, "a.b.c", contract.CodeUnauthorized)
	provider.Down.Store(false)
	requireActor(t, issuer, token, "oidc:a")

	provider.Down.Store(true)
	issuer.keys.maxAge = 0
	requireActor(t, issuer, token, "oidc:a")
	provider.Rotate()
	requireRefusal(t, issuer, provider.Sign(provider.Claims("a")), contract.CodeServiceUnavailable)
}

func TestWrongSignaturesDoNotFloodTheIssuer(t *testing.T) {
	const interval = 50 * time.Millisecond
	provider, other := issuertest.Start(t), issuertest.Start(t)
	issuer, token := trusting(provider, "sub"), other.Sign(provider.Claims("a"))
	issuer.keys.minInterval = interval
	started := time.Now()
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			for range 3 {
				_, err := issuer.Actor(t.Context(), token)
				assert.ErrorIs(t, err, ErrUnknownToken)
			}
		})
	}
	callers.Wait()
	require.LessOrEqual(t, provider.Asked.Load(), 1+int64(time.Since(started)/interval))
	require.Less(t, provider.Asked.Load(), int64(20), "those who wait share a fetch")
}
