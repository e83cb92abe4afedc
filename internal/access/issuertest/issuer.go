// Package issuertest is an OpenID Connect issuer on loopback, for tests.
package issuertest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/require"
)

// Audience is that of the claims which Claims returns.
const Audience = "graphkeep"

// Issuer publishes one key at a time.
type Issuer struct {
	URL string
	// Down makes every answer a 503.
	Down atomic.Bool
	// Asked counts the requests for the discovery document.
	Asked atomic.Int64

	t   testing.TB
	key atomic.Pointer[jose.JSONWebKey]
}

// Claims is a token's payload.
type Claims struct {
	Issuer   string `json:"iss"`
	Audience string `json:"aud"`
	Subject  string `json:"sub,omitempty"`
	Client   string `json:"azp,omitempty"`
	Expiry   int64  `json:"exp,omitempty"`
}

// Start runs an issuer until the test ends.
func Start(t testing.TB) *Issuer {
	i := &Issuer{t: t}
	i.Rotate()
	server := httptest.NewUnstartedServer(http.HandlerFunc(i.serve))
	i.URL = "http://" + server.Listener.Addr().String()
	server.Start()
	t.Cleanup(server.Close)
	return i
}

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) {
	unknownKind := json.RawMessage(`{"kty":"future"}`)
	var answer any = map[string][]any{"keys": {unknownKind, i.key.Load().Public()}}
	if r.URL.Path == "/.well-known/openid-configuration" {
		i.Asked.Add(1)
		answer = map[string]string{"issuer": i.URL, "jwks_uri": i.URL + "/keys"}
	}
	if i.Down.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}

// Rotate withdraws the key, and publishes a new one.
func (i *Issuer) Rotate() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(i.t, err)
	i.key.Store(&jose.JSONWebKey{Key: key, KeyID: rand.Text(), Use: "sig"})
}

// Claims returns those of a good token.
func (i *Issuer) Claims(subject string) Claims {
	return Claims{Issuer: i.URL, Audience: Audience, Subject: subject, Expiry: time.Now().Add(time.Hour).Unix()}
}

// Sign makes a token with the present key.
func (i *Issuer) Sign(claims Claims) string {
	return Sign(i.t, jose.SigningKey{Algorithm: jose.ES256, Key: i.key.Load()}, claims)
}

// Sign makes a token with any key.
func Sign(t testing.TB, key jose.SigningKey, claims Claims) string {
	payload, err := json.Marshal(claims)
	require.NoError(t, err)
	signer, err := jose.NewSigner(key, nil)
	require.NoError(t, err)
	signed, err := signer.Sign(payload)
	require.NoError(t, err)
	token, err := signed.CompactSerialize()
	require.NoError(t, err)
	return token
}
