package workers

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/sdk/client"
)

// timingOf words a schedule's times as Temporal has them, after an edit there. What is not one plain interval comes
// as cron expressions and intervals with semicolons between, since Temporal keeps no expression's text.
func timingOf(spec *client.ScheduleSpec) (cron string, everySeconds *uint64) {
	if len(spec.Calendars) == 0 && len(spec.Intervals) == 1 {
		return "", new(uint64(spec.Intervals[0].Every / time.Second))
	}
	var parts []string
	for _, c := range spec.Calendars {
		parts = append(parts, strings.Join([]string{
			cronField(c.Minute, 0, 59), cronField(c.Hour, 0, 23), cronField(c.DayOfMonth, 1, 31),
			cronField(c.Month, 1, 12), cronField(c.DayOfWeek, 0, 6),
		}, " "))
	}
	for _, interval := range spec.Intervals {
		parts = append(parts, "@every "+interval.Every.String())
	}
	cron = strings.Join(parts, "; ")
	if spec.TimeZoneName != "" {
		cron = "CRON_TZ=" + spec.TimeZoneName + " " + cron
	}
	return fmt.Sprintf("%.256s", cron), nil
}

func cronField(ranges []client.ScheduleRange, least, most int) string {
	var parts []string
	for _, r := range ranges {
		part := strconv.Itoa(r.Start)
		if r.Start == least && r.End == most {
			part = "*"
		} else if r.End > r.Start {
			part += "-" + strconv.Itoa(r.End)
		}
		if r.Step > 1 {
			part += "/" + strconv.Itoa(r.Step)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ",")
}
