package outside

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
)

const hidden = "[hidden]"

// secretWords are the parts of the keys whose values are secret.
var secretWords = []string{
	"token", "secret", "password", "credential", "account-key", "account.key", "jsonkey", "connection-string",
	"authorization", "api-key", "apikey", "cookie",
}

// plainEndings mark keys that only tell about a secret, such as where to get it.
var plainEndings = []string{"url", "uri", "endpoint", "enabled", "path", "expires-at", "expires-at-ms"}

// secretShapes finds secrets by what stands before them. Its groups are what may be shown.
var secretShapes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(://[^\s/:@]*:)[^\s@]*(@)` +
		`|(\b(?:sig|signature|password|\w*secret|[\w-]*token|accountkey)=)[^\s&;"']+` +
		`|(\bbearer )[\w.~+/=-]{16,}`)
})

// secrets are the strings that no error may show, longest first.
type secrets []string

func secretsIn(properties iceberg.Properties) secrets {
	var found secrets
	for key, value := range properties {
		key = strings.ToLower(key)
		has := func(word string) bool { return strings.Contains(key, word) }
		ends := func(word string) bool { return strings.HasSuffix(key, word) }
		found = found.with(passwordsIn(value)...)
		if slices.ContainsFunc(secretWords, has) && !slices.ContainsFunc(plainEndings, ends) {
			// A server may echo only the secret of "id:secret", or the token of "Bearer token".
			_, afterColon, _ := strings.Cut(value, ":")
			_, afterSpace, _ := strings.Cut(value, " ")
			found = found.with(value, afterColon, afterSpace)
		}
	}
	return found
}

// passwordsIn reads an address loosely, since one that does not parse is the likeliest to be quoted.
func passwordsIn(address string) []string {
	_, rest, _ := strings.Cut(address, "://")
	userinfo := rest[:max(strings.LastIndex(rest, "@"), 0)]
	_, password, _ := strings.Cut(userinfo, ":")
	return []string{password, unescaped(password)}
}

// with returns these secrets and more, also as a form or a URL would spell them.
func (s secrets) with(more ...string) secrets {
	all := slices.Clone(s)
	for _, secret := range more {
		if secret != "" {
			all = append(all, secret, url.QueryEscape(secret))
		}
	}
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(all)
}

func (s secrets) scrub(text string) string {
	pairs := make([]string, 0, 2*len(s)+2)
	// Text may be scrubbed twice.
	pairs = append(pairs, hidden, hidden)
	for _, secret := range s {
		pairs = append(pairs, secret, hidden)
	}
	text = strings.NewReplacer(pairs...).Replace(text)
	return secretShapes().ReplaceAllString(text, "${1}${3}${4}"+hidden+"${2}")
}

// hide returns err with no secret in its text.
func (s secrets) hide(err error) error {
	if err == nil {
		return nil
	}
	return &worded{s.scrub(err.Error()), []error{err}}
}

// unescaped undoes a URL's escapes. Like Python, it takes text with a stray percent sign as it is.
func unescaped(text string) string {
	plain, err := url.PathUnescape(text)
	if err != nil {
		return text
	}
	return plain
}
