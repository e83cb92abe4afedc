package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/graphkeep/graphkeep/internal/fault"
)

const (
	issuerTimeout  = 5 * time.Second
	maxKeySetBytes = 1 << 20
)

// keyring holds an issuer's public keys. The library's own would trust a withdrawn key until a restart,
// and ask the issuer once for each token with a wrong signature.
type keyring struct {
	issuer string
	// The issuer is asked again after maxAge, and never twice within minInterval.
	maxAge, minInterval time.Duration

	fetching sync.Mutex
	latest   atomic.Pointer[fetch]
}

// fetch is one attempt to get the keys. If it failed, it has those of the last that did not.
type fetch struct {
	keys  oidc.StaticKeySet
	ended time.Time
	err   error
}

func newKeyring(issuer string) *keyring {
	k := &keyring{issuer: issuer, maxAge: 5 * time.Minute, minInterval: time.Second}
	k.latest.Store(&fetch{})
	return k
}

// verify returns a token's payload. If the issuer may have a key that cannot be fetched now, the error is a 503.
func (k *keyring) verify(ctx context.Context, token string) ([]byte, error) {
	known := k.latest.Load()
	if time.Since(known.ended) < k.maxAge {
		if payload, err := known.keys.VerifySignature(ctx, token); err == nil {
			return payload, nil
		}
	}
	fresh := k.fetchAfter(ctx, known)
	payload, err := fresh.keys.VerifySignature(ctx, token)
	if err != nil && fresh.err != nil {
		return nil, fault.Because(fault.Unavailable("the issuer of tokens cannot be asked for its keys"), fresh.err)
	}
	return payload, err
}

// fetchAfter returns a later fetch than known. All who wait for one share it.
func (k *keyring) fetchAfter(ctx context.Context, known *fetch) *fetch {
	k.fetching.Lock()
	defer k.fetching.Unlock()
	if latest := k.latest.Load(); latest != known {
		return latest
	}
	time.Sleep(k.minInterval - time.Since(known.ended))
	// A caller who hangs up must not fail the others.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), issuerTimeout)
	defer cancel()
	keys, err := k.download(ctx)
	if err != nil && len(known.keys.PublicKeys) > 0 {
		slog.WarnContext(ctx, "the issuer's earlier keys stay in use", "error", err)
		keys = known.keys
	}
	next := &fetch{keys: keys, ended: time.Now(), err: err}
	k.latest.Store(next)
	return next
}

func (k *keyring) download(ctx context.Context) (keys oidc.StaticKeySet, _ error) {
	provider, err := oidc.NewProvider(ctx, k.issuer)
	if err != nil {
		return keys, fmt.Errorf("discover the issuer: %s", fault.Cut(err.Error()))
	}
	var discovered struct {
		KeysURL string `json:"jwks_uri"`
	}
	if err := provider.Claims(&discovered); err != nil {
		return keys, fmt.Errorf("discover the issuer: %w", err)
	}
	var published struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := getJSON(ctx, discovered.KeysURL, &published); err != nil {
		return keys, fmt.Errorf("get the issuer's keys: %w", err)
	}
	for _, text := range published.Keys {
		// A set may also hold keys of other kinds and uses.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && key.Use != "enc" {
			keys.PublicKeys = append(keys.PublicKeys, key.Key)
		}
	}
	return keys, nil
}

func getJSON(ctx context.Context, url string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return json.NewDecoder(io.LimitReader(response.Body, maxKeySetBytes)).Decode(into)
}
