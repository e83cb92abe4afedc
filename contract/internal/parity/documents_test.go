// Package parity holds the tests that the Go, Python and TypeScript sides of the contract agree.
package parity

import (
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/contract/internal/generate"
	"github.com/graphkeep/graphkeep/contract/internal/vectors"
	"github.com/graphkeep/graphkeep/internal/testkit"
)

var (
	mutations = flag.Int("mutations", 10_000, "how many mutations of the vectors to compare on")
	seed      = flag.Uint64("seed", 1, "the seed of the mutations")
)

// published reads the committed vectors.
func published(t *testing.T) (all []vectors.Vector) {
	data, err := os.ReadFile("../../generated/vectors.json")
	require.NoError(t, err)
	var file struct {
		Vectors []struct {
			Name, Type, Path, Body string
			Valid                  bool
			Bytes                  []byte `json:"body_base64"`
		}
	}
	require.NoError(t, json.Unmarshal(data, &file, json.MatchCaseInsensitiveNames(true)))
	for _, v := range file.Vectors {
		all = append(all, vectors.Vector{Name: v.Name, Type: v.Type, Body: v.Body + string(v.Bytes), Valid: v.Valid, Path: v.Path})
	}
	return all
}

var (
	// scalar finds a name or a value that is no list or object.
	scalar  = regexp.MustCompile(`"(\\.|[^"\\])*"|[-+.\w]+`)
	scalars = strings.Fields(`null true false 0 -0 1 -1 1.0 1e0 1E+2 0.5 -0.0 -1e-999 1e308 1e309 100 101 4096 4097 604800000 604800001 4294967296
		9007199254740993 -9223372036854775808 9223372036854775808 18446744073709551615 18446744073709551616 100000000000000000000000
		"" "1" "2" "local" "redacted" "a/b" "__proto__" "constructor" [] {} [null] ["a"] {"a":{}}`)
	splinters = []string{
		" ", "\t", "\n", "\x00", "\x7f", "\xff", "\xc3", `"`, `\`, "/", ".", "..", ",", ":", "[", "]", "{", "}", "0", "9", "-", "e", "a", "A", "é", "😀",
		"\u0085", "\u00a0", "\u2028", "\ufeff", "\u0661", `\n`, `\/`, `\\`, `\u0000`, `\u001f`, `\u0020`, `\u0061`, `\ud83d`, `\ude00`, `\ud83d\ude00`, `\u+123`, `\u1_23`,
	}
)

// mutate makes one change, of a kind that often leaves the JSON well formed.
func mutate(r *rand.Rand, body string) string {
	places := scalar.FindAllStringIndex(body, -1)
	if len(places) == 0 {
		return body + scalars[r.IntN(len(scalars))]
	}
	place, other := places[r.IntN(len(places))], places[r.IntN(len(places))]
	for try := 0; try < 2 && strings.HasPrefix(body[place[1]:], ":"); try++ {
		place = places[r.IntN(len(places))] // values are the more telling
	}
	from, to := place[0], place[1]
	inside := from + r.IntN(to-from)
	switch r.IntN(8) {
	case 0, 1:
		return body[:from] + scalars[r.IntN(len(scalars))] + body[to:]
	case 2, 3, 4:
		return body[:inside] + splinters[r.IntN(len(splinters))] + body[inside:]
	case 5:
		return body[:from] + body[other[0]:other[1]] + body[to:]
	case 6:
		return body[:inside] + body[inside+1:]
	}
	pieces := strings.Split(body, ",")
	i := r.IntN(len(pieces))
	return strings.Join(slices.Replace(pieces, i, i+1, slices.Repeat(pieces[i:i+1], 2*r.IntN(2))...), ",")
}

// mutated returns mutations of the vectors, mostly of valid ones, with Go's verdict.
func mutated(t *testing.T, from []vectors.Vector) (all []vectors.Vector) {
	r, accepted := rand.New(rand.NewPCG(*seed, 0)), 0
	for range *mutations {
		v := from[r.IntN(len(from))]
		for try := 0; try < 4 && !v.Valid; try++ {
			v = from[r.IntN(len(from))]
		}
		if v.Body = mutate(r, v.Body); r.IntN(4) == 0 {
			v.Body = mutate(r, v.Body)
		}
		_, violation := canonical(t, v.Type, v.Body)
		if v.Name, v.Valid, v.Path = "a mutation of "+v.Name, violation == nil, ""; v.Valid {
			accepted++
		}
		all = append(all, v)
	}
	t.Logf("%d vectors; Go accepts %d of %d mutations", len(from), accepted, len(all))
	require.InDelta(t, len(all)/2, accepted, 0.4*float64(len(all)), "the mutations must fall on both sides")
	return all
}

// canonical returns the value that Go reads, spelt so that equal values are equal text.
func canonical(t *testing.T, name, body string) (string, *contract.ViolationError) {
	value, _ := contract.New(name)
	err := contract.Decode([]byte(body), value)
	if violation, ok := errors.AsType[*contract.ViolationError](err); ok {
		return "", violation
	}
	require.NoError(t, err)
	encoded, err := contract.Encode(value)
	require.NoError(t, err)
	require.NoError(t, (*jsontext.Value)(&encoded).Canonicalize(jsontext.CanonicalizeRawInts(false)))
	return string(encoded), nil
}

func commands(all []vectors.Vector, prefix string) (commands []testkit.Command) {
	for _, v := range all {
		commands = append(commands, testkit.Command{Type: prefix + v.Type, Body: []byte(v.Body)})
	}
	return commands
}

func TestClientsGiveGosVerdicts(t *testing.T) {
	t.Parallel()
	clients := testkit.Clients(t)
	declarations, err := generate.Load("../../..")
	require.NoError(t, err)
	all := slices.Concat(published(t), mutated(t, published(t)), vectors.Every(declarations.Objects()))
	for language, client := range clients {
		for i, reply := range client(t, commands(all, "")...) {
			v := all[i]
			if !v.Valid {
				require.Equal(t, "ViolationError", reply.Error, "%s, %s: %.2000q", language, v.Name, v.Body)
				require.True(t, v.Path == "" || v.Path == reply.Detail, "%s, %s: the path is %s", language, v.Name, reply.Detail)
				continue
			}
			require.Empty(t, reply.Error, "%s, %s, at %s: %.2000q", language, v.Name, reply.Detail, v.Body)
			if reply.Result != v.Body {
				require.False(t, strings.HasSuffix(v.Name, ": canonical") && !strings.HasPrefix(v.Name, "a mutation"), "%s wrote %s", language, reply.Result)
				want, _ := canonical(t, v.Type, v.Body)
				got, _ := canonical(t, v.Type, reply.Result)
				require.Equal(t, want, got, "%s changed %s", language, v.Name)
			}
		}
	}
	t.Logf("compared on %d documents", len(all))
}

// beyondSchemas matches the rules that docs/contract.md says no schema can express.
var beyondSchemas = regexp.MustCompile(`no fraction, exponent|64-bit float|nested deeper|as compact JSON|at most max_ttl_ms`)

func TestAnIndependentValidatorAgreesWithTheSchemas(t *testing.T) {
	if testing.Short() {
		t.Skip("the validator is slow")
	}
	t.Parallel()
	validator := testkit.SchemaValidator(t, "../../generated/schema.json")
	all, beyond := append(published(t), mutated(t, published(t))...), map[string]int{}
	for i, reply := range validator(t, commands(all, "/$defs/")...) {
		v := all[i]
		_, violation := canonical(t, v.Type, v.Body)
		require.Equal(t, v.Valid, violation == nil, v.Name)
		if violation != nil && reply.Error == "" {
			if !jsontext.Value(v.Body).IsValid() {
				beyond["malformed JSON"]++
				continue
			}
			require.Regexp(t, beyondSchemas, violation.Rule, "the schema accepts %s: %q", v.Name, v.Body)
			beyond[beyondSchemas.FindString(violation.Rule)]++
			continue
		}
		require.Equal(t, v.Valid, reply.Error == "", "%s: %s", v.Name, reply.Error)
	}
	t.Logf("of %d documents, only the schema accepts: %v", len(all), beyond)
}
