package contract_test

import (
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/contract/internal/shape"
	"github.com/graphkeep/graphkeep/contract/internal/vectors"
)

func shapes(t testing.TB) (all []*shape.Shape) {
	for _, declared := range contract.Types() {
		s, err := shape.Of(declared)
		require.NoError(t, err)
		all = append(all, s)
	}
	return all
}

// decode returns a document's value, or else the rule that it breaks.
func decode(t testing.TB, name, body string) (any, *contract.ViolationError) {
	value, declared := contract.New(name)
	require.True(t, declared, name)
	err := contract.Decode([]byte(body), value)
	if violation, ok := errors.AsType[*contract.ViolationError](err); ok {
		require.True(t, reflect.ValueOf(value).Elem().IsZero(), "a refused document changed the value")
		return nil, violation
	}
	require.NoError(t, err, "%s %.2000q", name, body)
	return value, nil
}

func sample[T any](t testing.TB) (value T) {
	s, err := shape.Of(reflect.TypeFor[T]())
	require.NoError(t, err)
	require.NoError(t, contract.Decode([]byte(vectors.Sample(s)), &value))
	return value
}

func TestEveryRuleOfEveryFieldHolds(t *testing.T) {
	t.Parallel()
	all := vectors.Every(shapes(t))
	if testing.Short() {
		all = vectors.Published(shapes(t))
	}
	for _, v := range all {
		value, violation := decode(t, v.Type, v.Body)
		require.Equal(t, v.Valid, violation == nil, "%s: %v", v.Name, violation)
		if v.Path != "" {
			require.Equal(t, v.Path, violation.Path, v.Name)
		}
		if strings.HasSuffix(v.Name, ": canonical") {
			encoded, err := contract.Encode(value)
			require.NoError(t, err)
			require.Equal(t, v.Body, string(encoded))
		}
	}
}

// The vectors follow the declarations, so this test holds the declarations to the protocol's own figures.
func TestTheLaneIntentHasTheProtocolsBounds(t *testing.T) {
	t.Parallel()
	valid := func(field string, value any) bool {
		encoded, err := contract.Encode(sample[contract.DevelopmentLaneIntent](t))
		require.NoError(t, err)
		var members map[string]any
		require.NoError(t, json.Unmarshal(encoded, &members))
		require.Contains(t, members, field)
		members[field] = value
		encoded, err = json.Marshal(members)
		require.NoError(t, err)
		_, violation := decode(t, "DevelopmentLaneIntent", string(encoded))
		return violation == nil
	}
	for field := range strings.FieldsSeq(`tenant_ref request_id lane_id repository_id base_ref branch workspace_ref owner_id session_id fairness_group
		quota_policy_name quota_policy_version host_ref resource_reservation_id host_target_alias worktree_locator`) {
		for character, most := range map[string]int{"a": 512, "é": 256, "😀": 128} {
			require.True(t, valid(field, strings.Repeat(character, most)), field)
			require.False(t, valid(field, strings.Repeat(character, most+1)), field)
		}
		require.False(t, valid(field, "") || valid(field, "a\x1f") || valid(field, nil), field)
	}
	for field, most := range map[string]uint64{"ttl_ms": 7 * 24 * 3600 * 1000, "predicted_disk_bytes": 1 << 50} {
		require.True(t, valid(field, 1) && valid(field, most), field)
		require.False(t, valid(field, 0) || valid(field, most+1), field)
	}
	require.False(t, valid("worktree_locator", "a/../b") || valid("base_sha", "abc") || valid("input_fingerprint", "v1:") || valid("host_target_kind", "local"))
}

func TestARefusalNamesTheFieldAndTheRule(t *testing.T) {
	t.Parallel()
	const claim = `{"schema_version":"1","tenant_ref":"t","work_item_id":null,"queue_ref":null,"resource_class":null,"fairness_group":null,` +
		`"worker_ref":"w","now_ms":18446744073709551615,"lease_ms":1,"max_tenant_in_flight":4096}`
	value, violation := decode(t, "ClaimWorkItemRequest", claim)
	require.Nil(t, violation)
	require.EqualValues(t, uint64(math.MaxUint64), value.(*contract.ClaimWorkItemRequest).NowMS)

	for _, c := range [][3]string{
		{"4096", "4097", "max_tenant_in_flight must be from 1 to 4096"},
		{`"lease_ms":1`, `"lease_ms":0`, "lease_ms must be from 1 to 18446744073709551615"},
		{`"lease_ms":1`, `"lease_ms":1.0`, "lease_ms must be an integer, with no fraction, exponent or negative zero"},
		{`"lease_ms":1`, `"lease_ms":null`, "lease_ms must be an integer, not null"},
		{`"lease_ms":1`, `"lease_ms":1,"lease_ms":1`, "lease_ms is a repeated field"},
		{`"lease_ms"`, `"Lease_ms"`, "Lease_ms is an unknown field"},
		{`"lease_ms"`, `"a\nb"`, `"a\nb" is an unknown field`},
		{`"queue_ref":null,`, "", "queue_ref is required, though it may be null"},
		{`"w"`, `" \u3000"`, "worker_ref must not be empty or only white space"},
		{`"t"`, `""`, "tenant_ref must not be empty or only white space"},
		{`"w"`, `"\ud800"`, "worker_ref holds a lone surrogate"},
		{`"w"`, "\"\xff\"", "worker_ref is not valid UTF-8"},
		{`"1"`, `"2"`, `schema_version must be "1"`},
		{"}", "}}", "the document has trailing data after the JSON value"},
	} {
		_, violation := decode(t, "ClaimWorkItemRequest", strings.Replace(claim, c[0], c[1], 1))
		require.EqualError(t, violation, c[2])
	}
}

func TestDepthAndSizeHaveExactLimits(t *testing.T) {
	t.Parallel()
	locus := func(depth int) string {
		return `{"kind":"page_box","start":null,"end":null,"selector":{"k":` + strings.Repeat("[", depth-2) + strings.Repeat("]", depth-2) + "}}"
	}
	padded := func(size int) string { return locus(3) + strings.Repeat(" ", size-len(locus(3))) }
	for _, body := range []string{locus(64), padded(32 << 20)} {
		_, violation := decode(t, "ArtifactLocus", body)
		require.Nil(t, violation)
	}
	for body, rule := range map[string]string{locus(65): "limit of 64", locus(1e6): "limit of 64", padded(32<<20 + 1): "limit of 32 MiB"} {
		_, violation := decode(t, "ArtifactLocus", body)
		require.ErrorContains(t, violation, rule)
	}
}

func TestInAnOperationRequestNullIsAbsent(t *testing.T) {
	t.Parallel()
	const id = "01JC0000000000000000000000"
	value, _ := decode(t, "OptimizeRequest", `{"operation_id":"`+id+`","tables":null,"max_gate_hold_ms":null}`)
	require.Equal(t, &contract.OptimizeRequest{OperationID: id}, value)
	value, _ = decode(t, "CleanupRequest", `{"operation_id":"`+id+`","keep":null,"older_than_ms":null,"confirm":null}`)
	require.Equal(t, &contract.CleanupRequest{OperationID: id}, value)

	// The server refuses this, but only after it has looked the id up.
	value, _ = decode(t, "OptimizeRequest", `{"operation_id":"`+id+`","tables":[]}`)
	require.NotNil(t, value.(*contract.OptimizeRequest).Tables)
}

func TestEncodeRefusesWhatDecodeWould(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]func(*contract.SubmitWorkItemRequest){
		"context.agent_id is not valid UTF-8":   func(r *contract.SubmitWorkItemRequest) { r.Context.AgentID = "\xff" },
		"deadline_unix has no form in JSON":     func(r *contract.SubmitWorkItemRequest) { r.DeadlineUnix = new(math.NaN()) },
		"depends_on must not repeat an element": func(r *contract.SubmitWorkItemRequest) { r.DependsOn = []string{"a", "a"} },
		"priority must be from -1024 to 1024":   func(r *contract.SubmitWorkItemRequest) { r.Priority = -1025 },
		"metadata must be at most 65536 bytes as compact JSON": func(r *contract.SubmitWorkItemRequest) {
			r.Metadata["k"] = jsontext.Value(`"` + strings.Repeat("a", 64<<10) + `"`)
		},
	} {
		request := sample[contract.SubmitWorkItemRequest](t)
		change(&request)
		require.EqualError(t, contract.Validate(request), want)
	}
}

func TestOnlyARenewalRefusesABlankWorker(t *testing.T) {
	t.Parallel()
	require.EqualError(t, contract.Validate(contract.RenewWorkItemLeaseRequest{LeaseMS: 1}), "worker_id must not be empty or only white space")
	require.NoError(t, contract.Validate(contract.CommitWorkItemResultRequest{}))
	require.NoError(t, contract.Validate(contract.DeferWorkItemRequest{}))
}

func TestPublicFormsHaveNoPlacement(t *testing.T) {
	t.Parallel()
	placement := contract.DevelopmentLanePlacement{HostTargetAlias: new("private"), HostRef: "private", WorktreeLocator: "private"}
	intent, hold := sample[contract.DevelopmentLaneIntent](t), sample[contract.DevelopmentLanePrivateHold](t)
	intent.DevelopmentLanePlacement, hold.DevelopmentLanePlacement = placement, placement
	for _, public := range []any{intent.Public(), hold.Public()} {
		encoded, err := contract.Encode(public)
		require.NoError(t, err)
		require.NotRegexp(t, "private|host_target_alias", string(encoded))
		require.Contains(t, string(encoded), `"host_ref":"redacted","worktree_locator":"redacted"`)
	}
}

func TestAMistakenDeclarationIsAnError(t *testing.T) {
	t.Parallel()
	require.ErrorContains(t, contract.Validate(struct {
		N uint64 `json:"n" rule:"opaque"`
	}{}), "no such rule")
	require.ErrorContains(t, contract.Validate(struct {
		N uint64 `json:"n" rule:"atmost=m"`
	}{}), "does not always have")
	require.ErrorContains(t, contract.Validate(struct {
		contract.WorkItemLease `rule:"worker:nonblank"`
	}{}), "no such field")
}

// FuzzDecode holds that whatever is accepted is also accepted by a plain strict
// decoder, and survives a round trip; and that any other input is a violation.
func FuzzDecode(f *testing.F) {
	types := shapes(f)
	for i, s := range types {
		f.Add(uint8(i), vectors.Sample(s))
	}
	f.Fuzz(func(t *testing.T, which uint8, body string) {
		name := types[int(which)%len(types)].Name
		value, violation := decode(t, name, body)
		if violation != nil {
			require.NotRegexp(t, `[\x00-\x1f]`, violation.Error())
			return
		}
		plain, _ := contract.New(name)
		require.NoError(t, json.Unmarshal([]byte(body), plain, json.RejectUnknownMembers(true)))
		encoded, err := contract.Encode(value)
		require.NoError(t, err)
		again, violation := decode(t, name, string(encoded))
		require.Nil(t, violation)
		reencoded, err := contract.Encode(again)
		require.NoError(t, err)
		require.Equal(t, string(encoded), string(reencoded))
	})
}
