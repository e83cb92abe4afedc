package rows

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/graph"
)

// spelling turns the cells of a CSV file into the values of a load line. A cell that it does not
// understand goes on as a string, for the line's own rules to refuse.
type spelling struct {
	decimal contract.DecimalMark
	order   contract.DateOrder
	// semicolons says that the file probably comes from a place where the comma is the decimal mark.
	semicolons bool
	// marks and orders hold the first cell that was read in each way.
	marks, orders precedent
}

// precedent is the way in which a cell was read that could have been read in another.
type precedent struct{ way, cell string }

// follow refuses a cell that is read in another way than an earlier one, since one of them is probably misread.
func (p *precedent) follow(way, cell, flag string) error {
	if p.way == "" {
		*p = precedent{way, strings.Clone(cell)}
	}
	if p.way != way {
		return fmt.Errorf("%q is not written like the earlier %q; say with %s which way is meant", cell, p.cell, flag)
	}
	return nil
}

// The spellings are in lower case.
var (
	nullWords = map[string]bool{"": true, "null": true, "none": true, "na": true, "n/a": true, "#n/a": true, `\n`: true}
	boolWords = map[string]string{
		"true": "true", "t": "true", "yes": "true", "y": "true", "1": "true",
		"false": "false", "f": "false", "no": "false", "n": "false", "0": "false",
	}
	floatWords = map[string]string{
		"nan": "NaN", "inf": "Infinity", "infinity": "Infinity", "-inf": "-Infinity", "-infinity": "-Infinity",
	}
)

func isKey(declared *graph.Type, column string) bool {
	return column == graph.IDColumn || declared.IsEdge() && (column == graph.SrcColumn || column == graph.DstColumn)
}

func appendText(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // the row is valid UTF-8
	return out
}

// rounded is how a spreadsheet saves a whole number of twelve digits or more.
var rounded = regexp.MustCompile(`^-?\d([.,]\d+)?[Ee]\+(1[1-9]|[2-9]\d)$`)

func checkNotRounded(cell string) error {
	if rounded.MatchString(cell) {
		return fmt.Errorf("%q is a long number that a spreadsheet has rounded; format the column as text, and save it again", cell)
	}
	return nil
}

// wholeFloat is how a data frame saves a whole number in a column of floats.
var wholeFloat = regexp.MustCompile(`^\d+\.0+$|^\d(\.\d+)?[Ee]\+(0\d|10)$`)

// appendKey drops the space around an id, which would keep edges from meeting their nodes.
func appendKey(out []byte, h heading, cell string) ([]byte, error) {
	cell = strings.TrimSpace(cell)
	switch {
	case cell == "":
		return append(out, "null"...), nil
	case h.named:
	case wholeFloat.MatchString(cell):
		return nil, fmt.Errorf("%q looks like a whole number that was saved as a float, and as an id it would "+
			"differ from its digits; save those alone or, if it is meant, %s", cell, h.vouch())
	case rounded.MatchString(cell):
		return nil, checkNotRounded(cell)
	}
	return appendText(out, cell), nil
}

func (s *spelling) appendValue(out []byte, declared graph.ValueType, cell string) (_ []byte, err error) {
	plain := strings.TrimSpace(cell)
	text := declared.Scalar == graph.String
	switch {
	case declared.Nullable && (cell == "" || !text && nullWords[strings.ToLower(plain)]):
		return append(out, "null"...), nil
	case !declared.List:
		return s.appendScalar(out, declared.Scalar, cell)
	case plain == "":
		return append(out, "[]"...), nil
	case plain[0] == '[':
		if !jsontext.Value(plain).IsValid() {
			return nil, fmt.Errorf("%.60q is neither a JSON array nor values with semicolons between", cell)
		}
		return append(out, plain...), nil
	}
	for i, element := range strings.Split(plain, ";") {
		if out, err = s.appendScalar(append(out, "[,"[min(i, 1)]), declared.Scalar, strings.TrimSpace(element)); err != nil {
			return nil, err
		}
	}
	return append(out, ']'), nil
}

func (s *spelling) appendScalar(out []byte, scalar graph.Scalar, cell string) (_ []byte, err error) {
	if scalar == graph.String {
		return appendText(out, cell), nil
	}
	if cell = strings.TrimSpace(cell); cell == "" {
		return append(out, "null"...), nil
	}
	switch scalar {
	case graph.Bool:
		if word, known := boolWords[strings.ToLower(cell)]; known {
			return append(out, word...), nil
		}
	case graph.Int, graph.Long:
		if err := checkNotRounded(cell); err != nil {
			return nil, err
		}
		return s.appendNumber(out, cell, false)
	case graph.Float, graph.Double:
		if word, known := floatWords[strings.ToLower(cell)]; known {
			return appendText(out, word), nil
		}
		return s.appendNumber(out, cell, !s.semicolons)
	case graph.Date, graph.Timestamp:
		cell, err = s.isoTime(cell)
	}
	return appendText(out, cell), err
}

// numberSyntax captures a number's sign, whole part, fraction and exponent.
func numberSyntax(decimal, grouping string) *regexp.Regexp {
	return regexp.MustCompile(`^([-+\x{2212}]?)(\d*|[1-9]\d{0,2}(?:[` + grouping + ` '\x{a0}\x{202f}\x{2019}]\d{3})+)` +
		`(?:[` + decimal + `](\d*))?([eE][-+]?\d+)?$`)
}

var withPoint, withComma = numberSyntax(".", ","), numberSyntax(",", ".")

// jsonNumber is empty if the cell is not a number of that syntax.
func jsonNumber(syntax *regexp.Regexp, cell string) string {
	part := syntax.FindStringSubmatch(cell)
	if part == nil || part[2]+part[3] == "" {
		return ""
	}
	digits := strings.Join(strings.FieldsFunc(part[2], func(r rune) bool { return r < '0' || r > '9' }), "")
	number := strings.TrimLeft(digits, "0")
	if number == "" {
		number = "0"
	}
	if part[1] != "" && part[1] != "+" {
		number = "-" + number
	}
	if part[3] != "" {
		number += "." + part[3]
	}
	return number + part[4]
}

// appendNumber takes a number like 1.234 to have a decimal point if the caller says so, or else if pointLikely does.
func (s *spelling) appendNumber(out []byte, cell string, pointLikely bool) ([]byte, error) {
	var point, comma string
	plain := jsontext.Value(cell).Kind() == '0' && jsontext.Value(cell).IsValid()
	switch {
	case plain && !strings.Contains(cell, "."):
		return append(out, cell...), nil
	case s.decimal == contract.DecimalComma:
		comma = jsonNumber(withComma, cell)
	case plain && pointLikely:
		point = cell
	case s.decimal == contract.DecimalPoint:
		point = jsonNumber(withPoint, cell)
	default:
		point, comma = jsonNumber(withPoint, cell), jsonNumber(withComma, cell)
	}
	switch {
	case point == "" && comma == "":
		return nil, fmt.Errorf("expected a number, and found %.60q", cell)
	case point == comma:
		return append(out, point...), nil
	case comma == "":
		return append(out, point...), s.marks.follow("point", cell, "--decimal")
	case point == "":
		return append(out, comma...), s.marks.follow("comma", cell, "--decimal")
	}
	return nil, fmt.Errorf("%q may mean %s or %s; say which with --decimal point or --decimal comma", cell, point, comma)
}

var (
	// dateAndClock captures a date, then an hour, the rest of the clock, AM or PM, and an offset. Neo4j adds a zone's name.
	dateAndClock = regexp.MustCompile(`(?i)^(.+?)(?:(?:,? +|T)(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?)[ \x{202f}]?([AP]M)?` +
		`(?:(Z|UTC|[-+][\d:]+)(?:\[[^\]]+\])?)?)?$`)
	numericDate = regexp.MustCompile(`^(\d{1,4})([-/.])(\d\d?)[-/.](\d{1,4})$`)
	wordedDates = []string{"2 Jan 2006", "2-Jan-2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006", "Jan 2 2006"}
)

// isoTime respells a date, with or without a time of day.
func (s *spelling) isoTime(cell string) (string, error) {
	part := dateAndClock.FindStringSubmatch(cell)
	if part == nil {
		return cell, nil
	}
	date, err := s.isoDate(part[1])
	if date == "" || err != nil {
		return cell, err
	}
	if part[2] == "" {
		return date, nil
	}
	hour, _ := strconv.Atoi(part[2]) // it is one or two digits
	if part[4] != "" && hour <= 12 {
		hour %= 12
		if strings.EqualFold(part[4], "PM") {
			hour += 12
		}
	}
	return fmt.Sprintf("%sT%02d%s%s", date, hour, part[3], part[5]), nil
}

// isoDate is empty for a text that is no date.
func (s *spelling) isoDate(text string) (string, error) {
	part := numericDate.FindStringSubmatch(text)
	if part == nil {
		for _, layout := range wordedDates {
			if day, err := time.Parse(layout, text); err == nil {
				return day.Format(time.DateOnly), nil
			}
		}
		return "", nil
	}
	first, _ := strconv.Atoi(part[1]) // both are a few digits
	second, _ := strconv.Atoi(part[3])
	year, month, day, order := part[4], second, first, contract.DayFirst
	switch {
	case len(part[1]) == 4:
		day, _ = strconv.Atoi(part[4])
		return fmt.Sprintf("%s-%02d-%02d", part[1], month, day), nil
	case len(year) != 4:
		return "", fmt.Errorf("%q has no year of four digits; save dates like 2024-12-31", text)
	case s.order == contract.MonthFirst, s.order == "" && second > 12:
		month, day, order = first, second, contract.MonthFirst
	case s.order == "" && first <= 12 && first != second && part[2] != ".":
		return "", fmt.Errorf("%q may have the day or the month first; say which with --date-order dmy or mdy", text)
	}
	date := fmt.Sprintf("%s-%02d-%02d", year, month, day)
	if day == month {
		return date, nil
	}
	return date, s.orders.follow(string(order), text, "--date-order")
}
