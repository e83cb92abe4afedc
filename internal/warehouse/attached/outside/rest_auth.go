package outside

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/semaphore"

	"github.com/graphkeep/graphkeep/internal/fault"
)

// restAuth adds the user's credential to requests.
type restAuth struct {
	secrets secrets
	// At most one of these three is set.
	token  string
	basic  *url.Userinfo
	issuer *tokenIssuer
	// signer is nil without SigV4.
	signer *requestSigner
}

func newRESTAuth(
	ctx context.Context, stores *stores, pool http.RoundTripper, address *url.URL, p iceberg.Properties,
) (*restAuth, error) {
	a := &restAuth{secrets: secretsIn(p)}
	// A variable's name turns an underscore into a hyphen.
	get := func(key string) string { return first(p, key, strings.ReplaceAll(key, "_", "-")) }
	switch kind := strings.ToLower(p["auth.type"]); {
	case kind == "noop":
	case kind == "basic":
		a.basic = url.UserPassword(p["auth.basic.username"], p["auth.basic.password"])
	case kind == "oauth2":
		a.issuer = newTokenIssuer(pool, p, clientcredentials.Config{
			ClientID: get("auth.oauth2.client_id"), ClientSecret: get("auth.oauth2.client_secret"),
			TokenURL: get("auth.oauth2.token_url"), Scopes: strings.Fields(p["auth.oauth2.scope"]),
			AuthStyle: oauth2.AuthStyleInHeader,
		})
	case kind != "":
		return nil, fault.Invalid("the auth.type %s is not supported; Graphkeep supports noop, basic and oauth2, "+
			"and the settings token, credential and rest.sigv4-enabled", quoted(kind))
	case p["credential"] != "":
		// A token that is given as well is used until it is rejected.
		a.issuer = newTokenIssuer(pool, p, credentialFlow(address, p))
		if p["token"] != "" {
			a.issuer.token.Store(&oauth2.Token{AccessToken: p["token"]})
		}
	default:
		a.token = p["token"]
	}
	if a.issuer != nil && !isHTTP(a.issuer.flow.TokenURL) {
		return nil, fault.Invalid("the OAuth2 server's address must be an http or https URL")
	}
	var err error
	if isTrue(p["rest.sigv4-enabled"]) {
		a.signer, err = newRequestSigner(ctx, stores, p)
	}
	return a, err
}

// authorize returns the secrets that a server could echo from the request.
func (a *restAuth) authorize(request *http.Request, payload []byte) (secrets, error) {
	switch {
	case a.issuer != nil:
		token, err := a.issuer.get(request.Context())
		if err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", "Bearer "+token)
	case a.basic != nil:
		password, _ := a.basic.Password()
		request.SetBasicAuth(a.basic.Username(), password)
	case a.token != "":
		request.Header.Set("Authorization", "Bearer "+a.token)
	}
	_, credential, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if a.signer != nil {
		err := a.signer.sign(request, payload)
		if err != nil {
			return nil, err
		}
	}
	return a.secrets.with(credential, request.Header.Get("X-Amz-Security-Token")), nil
}

// forget drops the token of a rejected request, and reports whether another can be had.
func (a *restAuth) forget(request *http.Request) bool {
	if a.issuer == nil {
		return false
	}
	held := a.issuer.token.Load()
	header := cmp.Or(request.Header.Get("Original-Authorization"), request.Header.Get("Authorization"))
	if held != nil && header == "Bearer "+held.AccessToken {
		a.issuer.token.CompareAndSwap(held, nil)
	}
	return true
}

func credentialFlow(address *url.URL, p iceberg.Properties) clientcredentials.Config {
	id, secret, hasID := strings.Cut(p["credential"], ":")
	if !hasID {
		id, secret = "", id
	}
	flow := clientcredentials.Config{
		ClientID: id, ClientSecret: secret, AuthStyle: oauth2.AuthStyleInParams,
		TokenURL: cmp.Or(first(p, "oauth2-server-uri", "rest.authorization-url"),
			address.JoinPath("v1/oauth/tokens").String()),
		Scopes:         []string{cmp.Or(p["scope"], "catalog")},
		EndpointParams: url.Values{},
	}
	for _, key := range []string{"audience", "resource"} {
		if p[key] != "" {
			flow.EndpointParams.Set(key, p[key])
		}
	}
	return flow
}

// tokenIssuer gets tokens by OAuth2's client credentials flow. Unlike the library's source of tokens, it heeds the
// context of the request that waits, and can drop a token that was revoked.
type tokenIssuer struct {
	flow     clientcredentials.Config
	client   *http.Client
	fetching *semaphore.Weighted
	token    atomic.Pointer[oauth2.Token]
}

func newTokenIssuer(pool http.RoundTripper, p iceberg.Properties, flow clientcredentials.Config) *tokenIssuer {
	// Polaris tells realms apart by a header, on this route too.
	withHeaders := roundTripper(func(request *http.Request) (*http.Response, error) {
		request = request.Clone(request.Context())
		for key, value := range p {
			if name, isHeader := strings.CutPrefix(key, "header."); isHeader && request.Header.Get(name) == "" {
				request.Header.Set(name, value)
			}
		}
		return pool.RoundTrip(request)
	})
	client := &http.Client{Transport: withHeaders, CheckRedirect: followNoRedirect}
	return &tokenIssuer{flow: flow, client: client, fetching: semaphore.NewWeighted(1)}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func (i *tokenIssuer) get(ctx context.Context) (string, error) {
	err := i.fetching.Acquire(ctx, 1)
	if err != nil {
		return "", because(errTokenServer, err)
	}
	defer i.fetching.Release(1)
	if held := i.token.Load(); held.Valid() {
		return held.AccessToken, nil
	}
	token, err := i.flow.Token(context.WithValue(ctx, oauth2.HTTPClient, i.client))
	if err != nil {
		return "", tokenFailure(err)
	}
	i.token.Store(token)
	return token.AccessToken, nil
}

func tokenFailure(err error) error {
	answer, answered := errors.AsType[*oauth2.RetrieveError](err)
	if !answered {
		_, unsent := errors.AsType[*url.Error](err)
		switch named := networkFault(err); {
		case isAny(named, errUntrusted, errHandshake):
			return named
		case unsent:
			return because(errTokenServer, err)
		}
		return because(errNoTokenRoute, err)
	}
	// The body is left out, since it may echo the request in an encoding that no scrubbing knows.
	cause := fmt.Errorf("the OAuth2 server answered %d %q", answer.Response.StatusCode, answer.ErrorCode)
	switch status := answer.Response.StatusCode; {
	case status >= http.StatusInternalServerError, statusCondition(status) == errOverloaded:
		return because(errTokenServer, cause)
	case answer.ErrorCode == "invalid_scope":
		return because("the OAuth2 server does not grant the credential this scope; check the scope setting", cause)
	case answer.ErrorCode != "", status == http.StatusUnauthorized, status == http.StatusForbidden:
		return because(errCredential, cause)
	}
	return because(errNoTokenRoute, cause)
}

// requestSigner signs with AWS's SigV4.
type requestSigner struct {
	credentials     aws.CredentialsProvider
	service, region string
}

func newRequestSigner(ctx context.Context, stores *stores, p iceberg.Properties) (*requestSigner, error) {
	loaded, err := stores.awsConfig(ctx, awsSettingsFor("rest", p))
	if err != nil {
		return nil, err
	}
	region := cmp.Or(p["rest.signing-region"], loaded.Region)
	if region == "" {
		return nil, fault.Invalid("SigV4 needs a region; set rest.signing-region")
	}
	service := cmp.Or(p["rest.signing-name"], "execute-api")
	return &requestSigner{catalogCredentials{loaded.Credentials}, service, region}, nil
}

func (s *requestSigner) sign(request *http.Request, payload []byte) error {
	credentials, err := s.credentials.Retrieve(request.Context())
	if err != nil {
		return err
	}
	// Java and PyIceberg move a token out of the signature's way like this.
	if token := request.Header.Get("Authorization"); token != "" {
		request.Header.Set("Original-Authorization", token)
	}
	sum := sha256.Sum256(payload)
	hash := hex.EncodeToString(sum[:])
	request.Header.Set("X-Amz-Content-Sha256", hash)
	return v4.NewSigner().SignHTTP(request.Context(), credentials, request, hash, s.service, s.region, time.Now())
}
