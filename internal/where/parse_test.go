package where

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func (c *Condition) String() string {
	switch len(c.parts) {
	case 0:
		return strings.TrimSpace(fmt.Sprint(c.column.text, " ", c.operator, " ", c.value.text))
	case 1:
		return c.parts[0].String()
	}
	var parts []string
	for _, part := range c.parts {
		parts = append(parts, part.String())
	}
	return "(" + strings.Join(parts, " "+string(c.operator)+" ") + ")"
}

func TestConditionsParse(t *testing.T) {
	for source, parsed := range map[string]string{
		"a=1 or b<>'it''s' AND c.d >= -1.5e3":      "(a = 1 OR (b != it's AND c.d >= -1.5e3))",
		"not (a < 1 or `b b` is null)":             "(a >= 1 AND b b IS NOT NULL)",
		`"and" NOT IN (true, 2)`:                   "(and != true AND and != 2)",
		"día between DATE '2024-01-01' and '2025'": "(día >= 2024-01-01 AND día <= 2025)",
	} {
		condition, err := Parse(source)
		require.NoError(t, err)
		require.Equal(t, parsed, condition.String())
	}
}

func TestARefusalPointsAtThePlace(t *testing.T) {
	for source, refusal := range map[string]string{
		"día = 'open":             "character 7: ",
		"a = 1 b":                 `character 7: expected AND, OR or the end, and found "b"`,
		"(a = 1":                  "character 7: expected a closing bracket, and found the end",
		"a = NULL":                "character 5: expected a number",
		`a = "x"`:                 "character 5: expected a number",
		"a IN ()":                 "character 7: ",
		"a LIKE 'x'":              "character 3: expected a comparison",
		" ":                       "expected a column",
		strings.Repeat("(", 5000): "character 65: the condition is nested",
	} {
		_, err := Parse(source)
		require.ErrorContains(t, err, refusal, source)
	}
}
