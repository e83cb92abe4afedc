package system

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/graphkeep/graphkeep/internal/testkit"
)

const alertCasesFile = "testdata/alert_cases.yml"

type alertRules struct {
	Groups []struct {
		Rules []struct{ Alert, Expr string }
	}
}

type alertCases struct {
	Tests []struct {
		Input  []struct{ Series string } `yaml:"input_series"`
		Checks []struct {
			Alertname string
			Firing    []any `yaml:"exp_alerts"`
		} `yaml:"alert_rule_test"`
	}
}

func readYAML[T any](t *testing.T, path string) (value T) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(text, &value))
	return value
}

// shapeOfSeries is a metric's name and its labels' names, without those that Prometheus adds.
func shapeOfSeries(series string) string {
	var labels []string
	for _, match := range regexp.MustCompile(`(\w+)="[^"]*"`).FindAllStringSubmatch(series, -1) {
		if label := match[1]; label != "job" && label != "instance" {
			labels = append(labels, label)
		}
	}
	slices.Sort(labels)
	name, _, _ := strings.Cut(series, "{")
	return name + "{" + strings.Join(labels, ",") + "}"
}

func TestEachAlertRuleFiresOnSeriesThatAServerHas(t *testing.T) {
	t.Parallel()
	promtool := testkit.Tool(t, "promtool")
	output, err := exec.CommandContext(t.Context(), promtool, "test", "rules", alertCasesFile).CombinedOutput()
	require.NoError(t, err, "%s", output)

	r := newRig(t, "", "GRAPHKEEP_METRICS_ACTOR=stranger")
	breakTable(t, r.data, "node:Person")
	r.await(r.submit())
	r.switchOn("operator")
	r.awaitPasses(0)
	var shapes, names, fired []string
	for series := range r.scrape("stranger") {
		name, _, _ := strings.Cut(series, "{")
		names = append(names, name)
		shapes = append(shapes, shapeOfSeries(series))
	}
	for _, test := range readYAML[alertCases](t, alertCasesFile).Tests {
		for _, input := range test.Input {
			require.Contains(t, shapes, shapeOfSeries(input.Series), "a case has a series that no server has")
		}
		for _, check := range test.Checks {
			if len(check.Firing) > 0 {
				fired = append(fired, check.Alertname)
			}
		}
	}
	groups := readYAML[alertRules](t, "../../docs/examples/alerts.yml").Groups
	require.NotEmpty(t, groups)
	for _, group := range groups {
		require.NotEmpty(t, group.Rules)
		for _, rule := range group.Rules {
			require.Contains(t, fired, rule.Alert, "no case makes this rule fire")
			require.Subset(t, names, regexp.MustCompile(`graphkeep_\w+`).FindAllString(rule.Expr, -1), rule.Alert)
		}
	}
}
